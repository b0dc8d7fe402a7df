# Connect with its file connectors, and MirrorMaker.
from_maven
