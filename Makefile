# The lab's programs are taken from PATH; those that are missing are installed here.
export PATH := $(CURDIR)/target/tools/bin:$(PATH)

.DEFAULT_GOAL := build
.PHONY: build help tools lint check test e2e e2e-upstream demo

build: ## Build target/debug/route-acme and the lab
	cargo build --locked --workspace

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

tools: ## Install the programs that the lab needs, under target/tools
	@scripts/install-tools.sh

lint: tools ## Check formatting, and run clippy and shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck .ci/run scripts/*.sh

check: ## Check formatting, and run clippy and every test that needs no cluster
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo test --locked --workspace --lib $(patsubst tests/%.rs,--test %,$(wildcard tests/*.rs)) --test sim

test: lint ## Run the linters and every test
	cargo test --locked --workspace

e2e: tools ## Run the end-to-end tests; ONLY=word picks those with the word in their name
	cargo test --locked --workspace --test e2e -- $(ONLY)

e2e-upstream: tools ## Run the tests that depend on OpenShift's or the Gateway API's schemas, with those in LAB_CRDS
	@test -n "$$LAB_CRDS" || { echo "Set LAB_CRDS to a folder with the upstream CRDs; see CONTRIBUTING.md" >&2; exit 1; }
	for topic in checking:: cluster_certificates:: gateways:: route_kinds:: upstream_crds; do \
		cargo test --locked --workspace --test e2e -- $$topic || exit 1; \
	done

demo: tools build ## Get a certificate in a local cluster; KEEP=1 leaves the cluster up
	@target/debug/demo target/debug/route-acme $(if $(KEEP),--keep)

-include make/*.mk
