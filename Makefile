# Only Go and make are needed, except where a target says otherwise.

PROGRAMS := ./cmd/warrend ./cmd/warren ./cmd/warren-agent
export CGO_ENABLED := $(if $(RACE),1,0)
export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin

# The packages that have tests with the e2e tag.
E2E = $(sort $(dir $(shell grep -rl --include '*_test.go' --exclude-dir '.?*' '^//go:build.*e2e' .)))

.PHONY: build run test tools e2e bench lint generate clean

build: ## the three programs, in bin/
	CGO_ENABLED=0 go build -o bin/ $(PROGRAMS)

run: build ## a server, an agent and a demo workload
	go build -o bin/ ./examples/demo
	bin/demo

test: ## RACE=1 adds the race detector, which needs a C compiler
	go test $(if $(RACE),-race) -timeout 30m ./...

e2e: ## faults between hosts in network namespaces, and a browser; needs root, iproute2, nftables, HAProxy and Chromium
	go test -tags e2e -count 1 -timeout 30m ./test/faults/...
	go test -tags e2e -count 1 -run TestBrowser ./test

bench: build ## ARGS=-h lists the options
	WARREN_BIN=$(CURDIR)/bin go run ./bench $(ARGS)

lint: ## needs golangci-lint and shellcheck
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags e2e ./...
	GOOS=darwin go vet ./cmd/warren ./cmd/warren-agent
	GOOS=windows go vet ./cmd/warren ./cmd/warren-agent
	golangci-lint run
	shellcheck -x -P SCRIPTDIR .ci/run test/kube/*.sh test/kube/cluster/*.sh test/kube/workspace/service test/kube/workspace/workspace

generate: build ## needs buf and helm
	buf lint proto
	buf generate proto --template proto/buf.gen.yaml
	go generate ./...
	go run ./docs/generate

clean:
	rm -rf bin .run
