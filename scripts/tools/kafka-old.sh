# An old Java client, with the tools of its time.
from_maven
