need go
GOBIN=$prefix/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
expose golangci-lint
