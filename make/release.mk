.PHONY: binary image dist generate test-release lint-packaging

OWN_BINARY = target/binaries/route-acme-$(shell scripts/platform.sh)
DIST ?= target/dist

binary: ## Build the release binary for this machine into target/binaries
	scripts/build-static.sh $(OWN_BINARY)

image: binary ## Build the OCI archive target/route-acme.oci.tar, with no daemon and no privileges
	@scripts/install-tools.sh umoci jq
	cp $(OWN_BINARY) target/route-acme-static
	scripts/build-image.sh $(OWN_BINARY) target/route-acme.oci.tar

dist: $(if $(BINARIES),,binary) ## Make a release in target/dist; BINARIES="FILE..." takes binaries that are built already
	@scripts/install-tools.sh umoci jq helm kustomize
	scripts/dist.sh $(DIST) $(or $(BINARIES),$(OWN_BINARY))

generate: tools ## Write crds/, deploy/olm/manifests and the console's dashboard again
	UPDATE=1 cargo test --locked --workspace --test manual crds
	UPDATE=1 cargo test --locked --workspace --test generated

test-release: tools build dist ## Run the main job from a release and from `cargo install`; takes minutes
	LAB_DIST=$(abspath $(DIST)) cargo test --locked --workspace --test e2e -- release::
	scripts/test-release.sh $(abspath $(DIST))/route-acme.oci.tar

lint: lint-packaging

lint-packaging: tools
	actionlint .github/workflows/*.yml
	helm lint --quiet --strict deploy/chart
