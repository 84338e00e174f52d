#!/bin/sh
# Runs the main job in the lab with the binary from each way of shipping it: the image, `cargo install`
# from a git URL, and `cargo install` from the package archive. The last two take what is committed.
set -eu

cd "$(dirname "$0")/.."
checkout=$PWD
archive=${1:?usage: test-release.sh ABSOLUTE-PATH-OF-THE-IMAGE}
readonly max_image_bytes=20000000

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "test-release: $*" >&2
    exit 1
}

main_job() {
    echo "== The main job, with the binary from $1"
    "$checkout/target/debug/demo" "$2"
}

[ "$(wc -c <"$archive")" -lt "$max_image_bytes" ] || fail "the image is over $max_image_bytes bytes"
mkdir layout
tar --extract --file "$archive" --directory layout
umoci unpack --rootless --image layout:latest bundle
entrypoint=$(sed -n 's/^ENTRYPOINT \["\(.*\)"\]$/\1/p' "$checkout/Containerfile")
user=$(sed -n 's/^USER \([0-9]*\).*/\1/p' "$checkout/Containerfile")
tr -d ' \t\n' <bundle/config.json >config
grep -qF "\"args\":[\"$entrypoint\"]" config || fail "the entry point is not the Containerfile's"
grep -qF "\"user\":{\"uid\":$user," config || fail "the user is not the Containerfile's"
grep -q 'BEGIN CERTIFICATE' bundle/rootfs/etc/ssl/certs/ca-certificates.crt || fail "the image has no CA roots"
[ -z "$(find bundle/rootfs -mindepth 1 ! -perm -o=r)" ] || fail "some user ids cannot read the whole image"
ldd "bundle/rootfs$entrypoint" 2>&1 | grep -qE 'statically linked|not a dynamic' || fail "the binary is not static"
main_job "the image" "bundle/rootfs$entrypoint"

# The dev profile is much quicker, and proves the same: that nothing outside the source is needed.
install_from() {
    root=$1
    shift
    cargo install --locked --debug --target-dir "$checkout/target/install" --root "$root" "$@"
}

install_from from-git --git "file://$checkout" route-acme
main_job "a git URL" from-git/bin/route-acme

git clone --quiet "$checkout" clone
cargo package --locked --no-verify --manifest-path clone/Cargo.toml --package route-acme --target-dir packaged
tar --extract --gzip --file packaged/package/route-acme-*.crate
install_from from-package --path route-acme-*/
main_job "the package archive" from-package/bin/route-acme
