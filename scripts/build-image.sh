#!/bin/sh
# Packs a static route-acme for each architecture, and CA roots, into one OCI archive.
# The Containerfile describes the same image.
set -eu

fail() {
    echo "build-image: $*" >&2
    exit 1
}

[ $# -ge 2 ] || fail "usage: build-image.sh BINARY... ARCHIVE"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
layout=$work/layout
roots=$root/etc/ssl/certs/ca-certificates.crt

mkdir -p "$(dirname "$roots")"
if [ -n "${CA_BUNDLE:-}" ]; then
    cat "$CA_BUNDLE" >"$roots"
elif [ -d /usr/share/ca-certificates/mozilla ]; then
    # Not the machine's own bundle, which holds whatever roots were added locally.
    awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$roots"
else
    fail "Mozilla's roots are not in /usr/share/ca-certificates. Set CA_BUNDLE to a PEM file."
fi

while [ $# -gt 1 ]; do
    # The ELF header names the architecture.
    case $(od -An -tx1 -j18 -N2 "$1" | tr -d ' ') in
    3e00) arch=amd64 ;;
    b700) arch=arm64 ;;
    *) fail "$1 is no Linux program for amd64 or arm64." ;;
    esac
    install -D -m 0755 "$1" "$root/usr/local/bin/route-acme"
    "$(dirname "$0")/pack-image.sh" "$root" "$layout:$arch" \
        --architecture "$arch" \
        --config.entrypoint /usr/local/bin/route-acme \
        --config.user 65532:65532 \
        --config.exposedports 8080/tcp \
        --config.exposedports 9090/tcp \
        --config.label org.opencontainers.image.title=route-acme \
        --config.label org.opencontainers.image.licenses=Apache-2.0
    shift
done

# umoci cannot write an image index. Writing it here, and not at the registry, gives the digest before the push.
type=application/vnd.oci.image.index.v1+json
jq --compact-output --arg type "$type" '{schemaVersion: 2, mediaType: $type, manifests: [.manifests[] |
    {mediaType, digest, size, platform: {os: "linux", architecture: .annotations["org.opencontainers.image.ref.name"]}}
]}' "$layout/index.json" >"$work/index"
hash=$(sha256sum "$work/index" | cut -d ' ' -f 1)
cp "$work/index" "$layout/blobs/sha256/$hash"
jq --null-input --arg type "$type" --arg digest "sha256:$hash" --argjson size "$(wc -c <"$work/index")" \
    '{schemaVersion: 2, manifests: [{mediaType: $type, digest: $digest, size: $size,
        annotations: {"org.opencontainers.image.ref.name": "latest"}}]}' >"$layout/index.json"

tar --create --file "$1" --directory "$layout" .
echo "$1: $(($(wc -c <"$1") / 1024)) KiB"
