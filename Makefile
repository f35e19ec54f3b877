# Only Go and make are needed, except where a target says otherwise.

PROGRAMS := warrend warren warren-agent $(if $(filter Linux,$(shell uname)),warren-workspace)
UNITS := warrend.service warren-agent.service
PREFIX ?= /usr/local
export CGO_ENABLED := $(if $(RACE),1,0)
export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin
# The linter's cache holds absolute paths, so two checkouts cannot share one.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# gotestsum prints each package as it finishes, and all failures again at the end. make lint vets.
GO_TEST = go tool -modfile=tools/go.mod gotestsum --format-hide-empty-pkg -- -vet=off -timeout 30m
TEST_BIN = $(CURDIR)/bin$(if $(RACE),/race)

# The slowest packages come first, so that the others fill their waits.
PKG = ./test/... ./...
# test/faults comes late, because beside the cluster it starves etcd's members on two cores.
E2E = ./test/kube/ $(sort $(dir $(E2E_FILES)))
# These run afterwards and by themselves, because a container engine needs both cores.
E2E_ALONE = ./test/containers ./test/containers/
e2e_test = $(if $(1),WARREN_BIN=$(TEST_BIN) $(GO_TEST) -p 2 -tags e2e -count 1 -run '^($(E2E_TESTS))$$' $(1) $(ARGS))

# These cover both transports, the mesh, sleep, failover, sign-in, Core and the connections that warren makes.
RACE_PASS = TestTraffic/(quic|mesh)|TestSleep/mesh|Drain|Failover|TestSignIn|GoneClients|OutOfDescriptors|KeysGo|Workspace|TestSleep/websocket/(Hold|BusyAbove|AgentRestart)|TestForward|TestWaking|TestWarrenSSH

# The tag adds tests to a package, and make test has run its others.
E2E_FILES = $(shell grep -rl --include '*_test.go' --exclude-dir '.?*' '^//go:build e2e' .)
E2E_TESTS = $(shell sed -n 's/^func \(Test[[:alnum:]_]*\).t .*/\1/p' $(E2E_FILES) | paste -sd '|' -)

.PHONY: build install uninstall dist run test race race-build fuzz tools e2e bench soak lint generate clean

build: ## the programs, in bin/; VERSION=1.2.3 overrides what Git says
	version=$$(internal/version/describe.sh) && CGO_ENABLED=0 go build -buildvcs=false -o bin/ \
		-ldflags "-X github.com/warren-rde/warren/internal/version.stamp=$$version" $(PROGRAMS:%=./cmd/%)

# Under sudo it takes what make has built: root seldom has Go on its PATH, and would own what it left here.
install: $(if $(SUDO_USER),,build) ## the programs and systemd's files, under DESTDIR and PREFIX
	@case "$(PREFIX)" in [!/]* | *[!A-Za-z0-9/._+-]*) echo 'PREFIX must be an absolute path of letters, digits and ._+-, not "$(PREFIX)"' >&2; exit 1; esac
	@test -x bin/warrend || { echo "bin/ has no programs: run make first, without sudo" >&2; exit 1; }
	umask 022 && mkdir -p $(foreach dir,bin lib/systemd/system lib/sysusers.d share/warren,"$(DESTDIR)$(PREFIX)/$(dir)")
	install -m 755 $(PROGRAMS:%=bin/%) "$(DESTDIR)$(PREFIX)/bin"
	install -m 644 deploy/systemd/warren.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d"
	install -m 644 deploy/systemd/*.env "$(DESTDIR)$(PREFIX)/share/warren"
	umask 022 && for unit in $(UNITS); do \
		sed 's|=/usr/local/|=$(PREFIX)/|' deploy/systemd/$$unit >"$(DESTDIR)$(PREFIX)/lib/systemd/system/$$unit" || exit; \
	done

uninstall: ## what install put there; settings and data stay
	cd "$(DESTDIR)$(PREFIX)/" && rm -f $(PROGRAMS:%=bin/%) $(UNITS:%=lib/systemd/system/%) lib/sysusers.d/warren.conf $(UNITS:%.service=share/warren/%.env)

dist: ## a release, in dist/. PLATFORMS=linux/amd64,darwin/arm64 selects some; ARGS=-h lists the options
	version=$$(internal/version/describe.sh) && go run ./deploy/dist release "$$version" $(PLATFORMS:%=--platforms=%) $(ARGS)

run: build ## a server, an agent and a demo workload
	go build -buildvcs=false -o bin/ ./examples/demo
	bin/demo

test: $(if $(RACE),race-build,build) ## PKG=./agent selects packages, ARGS go to go test. RACE=1 adds the race detector, which needs a C compiler
	WARREN_BIN=$(TEST_BIN) $(GO_TEST) -p 4 $(if $(RACE),-race) $(PKG) $(ARGS)

race: ## the unit tests, and one pass of the real programs, under the race detector
	$(MAKE) test RACE=1 PKG="$$(go list ./... | grep -Ev '/test(/|$$)' | xargs)"
	$(MAKE) test RACE=1 PKG='./test ./test/core ./test/developer' ARGS="-run '$(RACE_PASS)'"

race-build:
	go build -race -buildvcs=false -o $(TEST_BIN)/ $(PROGRAMS:%=./cmd/%)

fuzz: ## each fuzz target for FUZZTIME=2m; FUZZ=WebSocket selects some
	test/fuzz.sh

tools: ## what e2e needs: Debian packages, and programs from conda-forge and PyPI in .tools/
	test/kube/tools.sh

e2e: tools build ## tests on Kubernetes, through Envoy, in a browser and across network faults; needs root. E2E=./test/kube selects a package
	@$(call e2e_test,$(filter-out $(E2E_ALONE),$(E2E)))
	@$(call e2e_test,$(filter $(E2E_ALONE),$(E2E)))

bench: build ## ARGS=-h lists the options
	WARREN_BIN=$(CURDIR)/bin go run ./bench $(ARGS)

soak: build ## 20 minutes of traffic, churn and kills; ARGS=-h lists the options
	WARREN_BIN=$(CURDIR)/bin go run ./test/soak $(ARGS)

lint: ## needs golangci-lint, shellcheck, clang-tidy 14, and make tools
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags e2e ./...
	GOOS=darwin go vet ./cmd/warren ./cmd/warren-agent
	GOOS=windows go vet ./cmd/warren ./cmd/warren-agent
	golangci-lint run
	clang-tidy-14 --quiet bpf/c/hooks.c -- -target bpf -O2 $$(cat bpf/c/compile_flags.txt)
	shellcheck -x -P SCRIPTDIR .ci/run internal/version/describe.sh test/*.sh test/kubetest/*.sh test/kube/*.sh test/kube/cluster/*.sh test/kube/workspace/service test/kube/workspace/workspace
	cd examples/controller && ruff check && ruff format --check && mypy
	cd controlplane/console && eslint --max-warnings 0 && tsc --checkJs --noEmit

generate: build ## needs buf, helm, and clang 14 with llvm and libbpf's headers
	buf lint proto
	buf breaking proto --against proto/released.binpb
	buf build proto --exclude-source-info -o proto/released.binpb
	buf generate proto --template proto/buf.gen.yaml
	go generate ./...
	go run ./docs/generate

clean:
	rm -rf bin dist .run
