# build, run, install and test need only Go. The other targets install pinned
# outside tools into FIRN_TOOLS. ARGS goes to run, chaos, failover and bench:
#   make bench ARGS='-rows produce,consume -runs 3'
FIRN_TOOLS ?= $(CURDIR)/.tools
PREFIX ?= /usr/local
override FIRN_TOOLS := $(abspath $(FIRN_TOOLS))
export FIRN_TOOLS
export CGO_ENABLED = 0

TOOLS := $(FIRN_TOOLS)/bin
# The packages with tests that need outside tools, behind the build tag "tools".
TOOL_TESTS = $(sort $(dir $(shell grep -rlE '^//go:build .*\btools\b' --include='*_test.go' ./agent ./cmd ./metadata ./tier ./wire)))

.PHONY: build run install test test-race test-tools test-all lint tools chaos failover bench clean

build:
	go build -o bin/firn ./cmd/firn

run: build
	bin/firn dev $(ARGS)

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/firn "$(DESTDIR)$(PREFIX)/bin/firn"

test:
	go test -timeout 5m ./...

test-race:
	CGO_ENABLED=1 go test -race -timeout 15m ./...

# Real clients, MinIO and a short chaos run, against the built binary.
test-tools: build tools
	$(if $(TOOL_TESTS),FIRN_TEST_MINIO_BIN="$(TOOLS)/minio" go test -tags tools -timeout 10m $(TOOL_TESTS))
	go -C test test -count 1 -p 1 -timeout 30m ./...

test-all: test test-tools

lint:
	scripts/install-tools.sh golangci-lint shellcheck
	go vet ./...
	go -C test vet ./...
	"$(TOOLS)/golangci-lint" run --build-tags tools ./...
	cd test && "$(TOOLS)/golangci-lint" run ./...
	"$(TOOLS)/shellcheck" .ci/run $(shell git ls-files '*.sh')

tools:
	scripts/install-tools.sh

chaos: build
	scripts/install-tools.sh minio
	go -C test run ./cmd/chaos $(ARGS)

failover: build
	scripts/install-tools.sh kafka
	go -C test run ./cmd/failover $(ARGS)

bench: build
	scripts/install-tools.sh kafka
	go -C test run ./cmd/bench $(ARGS)

clean:
	rm -rf bin dist
