#!/bin/sh
# Adds an image with the files of a folder to an OCI layout. Needs no daemon and no privileges.
set -eu

usage="usage: pack-image.sh FOLDER LAYOUT:TAG [OPTIONS OF umoci config]"
folder=${1:?$usage}
image=${2:?$usage}
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

[ -d "${image%:*}" ] || umoci init --layout "${image%:*}"
umoci new --image "$image"
umoci unpack --rootless --image "$image" "$work/bundle"
cp -R "$folder/." "$work/bundle/rootfs"
chmod -R a+rX "$work/bundle/rootfs"
umoci repack --image "$image" "$work/bundle"
# GitHub links a package to the repository that this label names.
umoci config --image "$image" --os linux "$@" \
    ${SOURCE_URL:+--config.label "org.opencontainers.image.source=$SOURCE_URL"}
umoci gc --layout "${image%:*}"
