#!/usr/bin/env bash
# Pushes the image, the OLM bundle and the chart that `make dist` made. Log in with skopeo and helm first.
set -euo pipefail

cd "${1:?usage: publish.sh FOLDER}"
sha256sum --check --quiet SHA256SUMS
{ read -r image && read -r bundle; } <images.txt
chart=$(echo route-acme-*.tgz)
version=$(helm show chart "$chart" | sed -n 's/^version: //p')

# The manifests name the image by its digest, so the push fails rather than change it.
skopeo copy --all --preserve-digests oci-archive:route-acme.oci.tar "docker://${image%@*}:$version"
skopeo copy --all --preserve-digests oci-archive:route-acme-bundle.oci.tar "docker://${bundle%@*}:$version"
helm push "$chart" "oci://${image%@*}/charts"
