.PHONY: soak soak-sim soak-kills

# Only our own two crates are optimised fully, so that no dependency is built again.
SIM = cargo test --locked --workspace --test sim \
	$(foreach crate,route-acme lab,$(foreach setting,opt-level=3 debug-assertions=false incremental=false, \
		--config 'profile.test.package.$(crate).$(setting)'))
SEEDS ?= 100000

soak: soak-sim soak-kills ## Run the long simulations and every kill point

soak-sim: ## Simulate SEEDS random histories, and two years of 1,000 certificates
	SEEDS=$(SEEDS) $(SIM) -- --include-ignored --nocapture

soak-kills: tools ## Kill the controller at every write of every kind of order
	LAB_SOAK=1 cargo test --locked --workspace --test e2e -- survives_each
