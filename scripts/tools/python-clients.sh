# Run these clients with python-clients/bin/python.
from_pypi confluent-kafka==2.16.1 kafka-python==3.0.12
