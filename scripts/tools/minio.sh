from_conda minio-server=2025.01.20
expose minio
