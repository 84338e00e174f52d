#!/bin/sh
# Builds route-acme as one file for this machine. On Linux it is statically linked; macOS does not allow that.
set -eu

mkdir -p "$(dirname "${1:?usage: build-static.sh OUTPUT}")"
output=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
cd "$(dirname "$0")/.."

if [ "$(uname -s)" = Linux ]; then
    export RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static"
fi
# Naming the target keeps the flag away from build scripts and macros, which cannot be static.
target=$(rustc -vV | sed -n 's/^host: //p')
cargo build --release --locked --workspace --bin route-acme --target "$target"

install -m 0755 "${CARGO_TARGET_DIR:-target}/$target/release/route-acme" "$output"
