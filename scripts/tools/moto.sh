from_conda moto=5.1.22 awscli=2.36.47
expose moto_server aws
