.PHONY: lint-dependencies fuzz

FUZZ_SECONDS ?= 300

lint: lint-dependencies

lint-dependencies: tools
	cargo deny --locked check licenses bans

# With no sanitizer it runs on stable Rust; the product has no unsafe code.
# It starts from our lock file, so that it fuzzes the versions of the crates that we ship.
fuzz: ## Fuzz what we parse ourselves, each target for FUZZ_SECONDS
	command -v cargo-fuzz >/dev/null || cargo install --locked --debug --root target/tools cargo-fuzz
	cp Cargo.lock fuzz/Cargo.lock
	for target in $(notdir $(wildcard fuzz/seeds/*)); do \
		mkdir -p fuzz/corpus/$$target && \
		cargo fuzz run --dev --sanitizer none $$target fuzz/corpus/$$target fuzz/seeds/$$target \
			-- -max_total_time=$(FUZZ_SECONDS) -timeout=10 || exit 1; \
	done
