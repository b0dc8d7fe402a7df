from_conda golangci-lint=2.12.2
expose golangci-lint
