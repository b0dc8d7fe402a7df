from_conda docker-compose=5.5.1
expose docker-compose
