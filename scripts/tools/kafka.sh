# Apache Kafka with its command-line tools, Streams, Connect and MirrorMaker.
from_maven
