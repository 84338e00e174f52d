.PHONY: bench

HOST = $(shell rustc -vV | sed -n 's/^host: //p')

# Linked statically, like the binary in the image.
bench: tools ## Measure the release binary in the lab; ONLY="single burst" picks parts, BASELINE=FILE names another binary
	RUSTFLAGS="$$RUSTFLAGS -C target-feature=+crt-static" \
		cargo build --release --locked --workspace --target $(HOST) --bin route-acme --bin bench
	target/$(HOST)/release/bench target/$(HOST)/release/route-acme $(ONLY)
