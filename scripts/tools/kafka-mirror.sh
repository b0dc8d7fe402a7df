# MirrorMaker 2, whose newest published jar is older than the broker.
from_maven
