# Connect and MirrorMaker, whose newest published jars are older than the broker.
from_maven
