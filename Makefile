PREFIX ?= /usr/local
PORT ?= 6379
WEIR_SERVER ?= redis-server
FUZZ_SECONDS ?= 300
FUZZ_INPUTS ?= 300000

LIBRARY := target/release/libweir.so
CLI := target/release/weir-cli
GATEWAY := target/gateway/weir-gateway
ENGINE := -p weir-core -p weir-module -p weir-harness
# Named together, they share one build of their dependencies.
CLIENTS := -p weir-client -p weir-cli -p weir-python
NATIVE := clients/python/src/weir_client/_native.abi3.so
export PATH := $(CURDIR)/target/tools/bin:$(PATH)
export WEIR_SERVER
# Most tests wait for a server for much of their time.
export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))

.PHONY: build cli gateway wheel run run-gateway test native test-gateway test-dashboard test-package test-matrix test-docker test-upgrade lint bench fuzz dist install

build:
	@scripts/setup.sh build
	cargo build --release --locked --target-dir target

cli:
	@scripts/setup.sh build
	cargo build --release --locked --target-dir target -p weir-cli

gateway:
	@scripts/setup.sh build
	cargo build --profile gateway --locked --target-dir target -p weir-gateway

wheel:
	@scripts/setup.sh build python
	cd clients/python && maturin build --release --locked --out ../../target/dist

run: build
	@scripts/setup.sh run
	@printf '\nTry this in another terminal. Ctrl-C stops the server.\n\n    %s\n\n' \
		'redis-cli -p $(PORT) CL.THROTTLE user:1 15 30 60'
	@$(WEIR_SERVER) --bind 127.0.0.1 --port $(PORT) --save '' --dir target --loglevel warning \
		--loadmodule '$(CURDIR)/$(LIBRARY)'

run-gateway: gateway
	@printf '\nTry this in another terminal. Ctrl-C stops the gateway.\n\n    %s\n\n' \
		"curl -i 127.0.0.1:8080/auth -H 'X-Forwarded-Method: POST' -H 'X-Forwarded-Uri: /login'"
	@$(GATEWAY) --config gateway/examples/rules

# The module's build keeps only one core busy, so the tests are built beside it.
test:
	@scripts/setup.sh test
	$(MAKE) build & cargo test --locked $(ENGINE) --no-run && $(MAKE) native && wait $$!
	cargo test --locked $(ENGINE)
	cargo test --locked $(CLIENTS) --lib --bins --test client --test cli
	cargo test --locked $(CLIENTS) --doc
	pytest --numprocesses 3

# The Python package's native part, for tests. Naming a test makes it share the tests' build.
native:
	cargo build --locked $(CLIENTS) --lib --test client
	install target/debug/libweir_native.so $(NATIVE)

# The screenshots go to target/screenshots.
test-dashboard: build
	@scripts/setup.sh test browser
	cargo test --locked $(CLIENTS) --features weir-cli/browser-tests --test cli browser::

# It installs the Python package from a git URL, which builds it once more.
test-package: build
	@scripts/setup.sh test
	$(MAKE) native
	pytest clients/python/tests/test_package.py

# It stands apart because it compiles all of Envoy's API, and its proxies need micromamba.
test-gateway: build
	@scripts/setup.sh test proxies
	$(MAKE) native
	cargo test --locked -p weir-gateway --bins --test gateway

# With QUICK=1, this and test-docker run only what can differ on each server.
test-matrix: build
	@scripts/setup.sh test matrix
	$(MAKE) native
	scripts/test-matrix.sh $(if $(QUICK),--quick)

test-docker: build
	@scripts/setup.sh test docker
	scripts/test-docker.sh $(if $(QUICK),failures::partition:: loading:: manual::)

test-upgrade: build
	@scripts/setup.sh test
	scripts/build-released.sh
	cargo test --locked $(ENGINE) --features upgrade-tests --test server upgrade::
	scripts/test-released-clients.sh

lint:
	@scripts/setup.sh lint
	cargo fmt --all --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked $(ENGINE) --all-targets --all-features -- -D warnings
	cargo clippy --locked $(CLIENTS) -p weir-gateway --all-targets --all-features -- -D warnings
	cargo check --locked --workspace
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps -p weir-core -p weir-client --all-features
	shellcheck scripts/*.sh .ci/run
	ruff check
	ruff format --check
	mypy

# CELL=path/to/libredis_cell.so measures redis-cell too. ONLY=text picks cases by name.
# AGAINST=path/to/libweir.so only compares each call's cost with that of another build.
# The Rust client's part builds the weir-cli that the replay then runs.
bench: build
	@scripts/setup.sh bench
	cargo build --release --locked --target-dir target -p weir-python
	install target/release/libweir_native.so $(NATIVE)
	ulimit -n 12000 && python -m scripts.bench $(LIBRARY) $(if $(CELL),--cell '$(CELL)') \
		$(if $(ONLY),--only '$(ONLY)') $(if $(AGAINST),--against '$(AGAINST)')
ifeq ($(ONLY)$(AGAINST),)
	ulimit -n 12000 && python -m scripts.bench.fairness $(LIBRARY)
	python -m scripts.bench.python_client $(LIBRARY)
	python -m scripts.bench.rust_client $(LIBRARY)
	python -m scripts.bench.replay
	python -m scripts.bench.gateway $(LIBRARY)
	python -m scripts.bench.shared_keys $(LIBRARY)
endif

fuzz:
	@scripts/setup.sh build
	@cargo fuzz --version || cargo install --locked cargo-fuzz
	@for target in $$(cargo fuzz list); do \
		cargo fuzz run --sanitizer none $$target -- -max_total_time=$(FUZZ_SECONDS) -dict=fuzz/words.dict || exit; \
	done
	WEIR_FUZZ_INPUTS=$(FUZZ_INPUTS) cargo test --locked $(CLIENTS) -p weir-gateway --lib --bins fuzzed

dist: build cli gateway
	scripts/dist.sh $(LIBRARY) $(CLI) $(GATEWAY)
	$(MAKE) wheel

# It builds only if it must, so that `make && sudo make install` needs no Rust for root.
install: | $(LIBRARY)
	install -D -m 755 $(LIBRARY) '$(DESTDIR)$(PREFIX)/lib/weir/libweir.so'
	install -D -m 644 LICENSE '$(DESTDIR)$(PREFIX)/share/doc/weir/LICENSE'
	$(MAKE) $(CLI)
	install -D -m 755 $(CLI) '$(DESTDIR)$(PREFIX)/bin/weir-cli'
	$(MAKE) $(GATEWAY)
	install -D -m 755 $(GATEWAY) '$(DESTDIR)$(PREFIX)/bin/weir-gateway'

$(LIBRARY):
	$(MAKE) build

# Under sudo, the calling user builds them.
$(CLI) $(GATEWAY):
	$(if $(SUDO_USER),sudo --user '$(SUDO_USER)' --login make -C '$(CURDIR)',$(MAKE)) $(@F:weir-%=%)
