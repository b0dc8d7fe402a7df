from_pypi ruff==0.17.8 mypy==2.5.0
expose ruff mypy
