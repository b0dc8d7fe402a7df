# The Java client of Kafka 3.0.
from_maven
