# Apache Kafka with its command-line tools, Streams and the tiered-storage test plugin.
from_maven
