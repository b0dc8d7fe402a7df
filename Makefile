# build, run, install and test need only Go. The other targets install pinned
# outside tools into FIRN_TOOLS. ARGS goes to run, local, chaos, failover, bench and growth:
#   make bench ARGS='-rows produce,consume -runs 3'
FIRN_TOOLS ?= $(CURDIR)/.tools
PREFIX ?= /usr/local
override FIRN_TOOLS := $(abspath $(FIRN_TOOLS))
export FIRN_TOOLS
export CGO_ENABLED = 0
# As in a release, so that all targets share compiled packages.
export GOFLAGS += -trimpath
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --always --dirty 2>/dev/null || echo dev))
DIST_TARGETS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
# Container images are built where Docker answers, unless this is set empty.
DIST_IMAGES ?= $(shell docker info >/dev/null 2>&1 && echo yes)

# The linter's cache holds absolute paths, so two checkouts must not share one.
export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/golangci-lint

TOOLS := $(FIRN_TOOLS)/bin
# The packages with tests that need outside tools, behind the build tag "outside".
TOOL_TESTS = $(sort $(dir $(shell grep -rlE '^//go:build .*\boutside\b' --include='*_test.go' ./agent ./cmd ./metadata ./tier ./wire)))

.PHONY: build run local install dist test test-race test-tools test-suites test-all fuzz lint tools chaos failover bench growth clean

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/firn ./cmd/firn

run: build
	bin/firn dev $(ARGS)

# Three agents on MinIO, without Docker.
local: build
	scripts/install-tools.sh minio
	MINIO="$(TOOLS)/minio" localstack/local.sh $(ARGS)

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/firn "$(DESTDIR)$(PREFIX)/bin/firn"

# Archives, packages and checksums in dist/. A commit without a tag gives a snapshot.
dist:
	scripts/install-tools.sh goreleaser
	$(if $(DIST_IMAGES),,@echo "building no container images: they need Docker")
	DIST_TARGETS="$(DIST_TARGETS)" "$(TOOLS)/goreleaser" release --clean --skip=publish $(if $(DIST_IMAGES),,--skip=docker) \
		$(if $(shell git tag --points-at HEAD),,--snapshot)

test:
	go test -timeout 5m ./...

test-race:
	CGO_ENABLED=1 go test -race -timeout 15m ./...

# Real clients, MinIO and a short chaos run, against the built binary.
test-tools: build tools
	$(if $(TOOL_TESTS),FIRN_TEST_MINIO_BIN="$(TOOLS)/minio" go test -tags outside -timeout 10m $(TOOL_TESTS))
	go -C test test -count 1 -p 2 -timeout 30m ./...

# franz-go's own tests, Kafka's tools, Connect and MirrorMaker.
test-suites: build
	scripts/install-tools.sh kafka kafka-mirror
	go -C test test -tags suites -count 1 -timeout 20m ./suites

test-all: test test-tools test-suites

# Runs each fuzz target whose name matches FUZZ for FUZZ_TIME, one after another. ARGS goes to go test.
FUZZ ?= .
FUZZ_TIME ?= 20s
fuzz:
	@failed=; for found in $$(grep -rEo '^func Fuzz\w+' --include='*_test.go' agent cmd internal metadata tier wire | sed 's/:func /:/' | grep -E ':.*($(FUZZ))'); do \
		echo "$$found"; \
		go test "./$$(dirname "$${found%:*}")" -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZ_TIME) $(ARGS) || failed="$$failed $$found"; \
	done; \
	[ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

lint:
	scripts/install-tools.sh python-clients python-lint golangci-lint shellcheck tflint opentofu deno
	go vet ./...
	go -C test vet -tags suites ./...
	"$(TOOLS)/golangci-lint" run --build-tags outside ./...
	cd test && "$(TOOLS)/golangci-lint" run --build-tags suites ./...
	"$(TOOLS)/ruff" check --no-cache $(shell git ls-files '*.py')
	"$(TOOLS)/mypy" --strict --ignore-missing-imports --cache-dir /dev/null --python-executable "$(FIRN_TOOLS)/python-clients/bin/python" $(shell git ls-files '*.py')
	"$(TOOLS)/shellcheck" .ci/run $(shell git ls-files '*.sh')
	DENO_NO_UPDATE_CHECK=1 "$(TOOLS)/deno" lint $(shell git ls-files '*.js')
	DENO_NO_UPDATE_CHECK=1 "$(TOOLS)/deno" check $(shell git ls-files '*.js')
	"$(TOOLS)/tofu" fmt -check -diff -recursive terraform localstack
	"$(TOOLS)/tflint" --chdir terraform --recursive --config "$(CURDIR)/.tflint.hcl"

tools:
	scripts/install-tools.sh

chaos: build
	scripts/install-tools.sh minio
	go -C test run ./cmd/chaos $(ARGS)

failover: build
	scripts/install-tools.sh kafka
	go -C test run ./cmd/failover $(ARGS)

bench: build
	scripts/install-tools.sh kafka kcat
	go -C test run ./cmd/bench $(ARGS)

growth: build
	go -C test run ./cmd/growth $(ARGS)

clean:
	rm -rf bin dist
