from_conda shellcheck=0.11.0
expose shellcheck
