#!/usr/bin/env bash
# Makes all that a release holds, and sends nothing anywhere. scripts/publish.sh does that.
#
#   scripts/dist.sh OUTPUT BINARY...
#
# Each BINARY is named route-acme-OS-ARCH. One with another name is taken to be for this machine.
# GITHUB_REPOSITORY, as OWNER/NAME, gives the addresses. Without it the image is localhost/route-acme.
set -euo pipefail

fail() {
  echo "dist: $*" >&2
  exit 1
}

(($# >= 2)) || fail "usage: dist.sh OUTPUT BINARY..."
checkout=$(cd "$(dirname "$0")/.." && pwd)
output=$1
shift
[[ ! -e $output || -f $output/SHA256SUMS || -z $(ls -A "$output") ]] ||
  fail "$output holds something other than an earlier release. Name another folder."

version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
[[ ${GITHUB_REF_TYPE:-} != tag || $GITHUB_REF_NAME == "v$version" ]] ||
  fail "the tag is $GITHUB_REF_NAME, but Cargo.toml has the version $version. Change one of them."

repository=localhost/route-acme
export SOURCE_URL=
if [[ -n ${GITHUB_REPOSITORY:-} ]]; then
  [[ $GITHUB_REPOSITORY =~ ^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+$ ]] || fail "write GITHUB_REPOSITORY as OWNER/NAME."
  # A registry takes only lower case.
  repository=ghcr.io/${GITHUB_REPOSITORY,,}
  SOURCE_URL=${GITHUB_SERVER_URL:-https://github.com}/$GITHUB_REPOSITORY
fi
repository=${IMAGE_REPOSITORY:-$repository}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dist=$work/dist
mkdir "$dist"
# The chart links to the CRDs, so links are followed.
cp -RL "$checkout/deploy" "$work/deploy"

add_commands() {
  local binary name
  for binary; do
    [[ -f $binary ]] || fail "there is no binary $binary."
    name=$(basename "$binary")
    [[ $name =~ ^route-acme-(linux|darwin)-(amd64|arm64)$ ]] || name=route-acme-$("$checkout/scripts/platform.sh")
    install -m 0755 "$binary" "$dist/$name"
  done
  compgen -G "$dist/route-acme-linux-*" >/dev/null || fail "the image needs a binary for Linux."
}

# Prints the digest of the image in an OCI archive.
digest_of() {
  tar --extract --to-stdout --file "$1" ./index.json | jq --raw-output '.manifests[0].digest'
}

# add_manifests FILE FOLDER [LINE OF THE KUSTOMIZATION]...
add_manifests() {
  mkdir -p "$work/overlay"
  printf '%s\n' "resources: [../deploy/$2]" \
    "images: [{name: route-acme, newName: '$repository', digest: '${image#*@}'}]" "${@:3}" \
    >"$work/overlay/kustomization.yaml"
  kustomize build "$work/overlay" >"$dist/$1.yaml"
}

add_chart() {
  cat >>"$work/deploy/chart/Chart.yaml" <<END
annotations:
  acme.openshift.io/image: "$image"
  acme.openshift.io/source: "${SOURCE_URL:+$SOURCE_URL/blob/v$version}"
END
  [[ -z $SOURCE_URL ]] || echo "home: $SOURCE_URL" >>"$work/deploy/chart/Chart.yaml"
  helm package "$work/deploy/chart" --version "$version" --app-version "$version" --destination "$dist" >/dev/null
  # The chart adds each alert's runbook_url. With no namespace, the file fits any install.
  helm template "$work/deploy/chart" --set monitoring.enabled=true --show-only templates/monitoring.yaml |
    grep -v '^  namespace: ' >"$dist/monitoring.yaml"
}

add_bundle() {
  local bundle=$work/bundle labels
  mkdir "$bundle"
  cp -R "$work/deploy/olm/manifests" "$work/deploy/olm/metadata" "$bundle"
  sed -i -E "s#(image|containerImage): route-acme\$#\1: $image#" "$bundle"/manifests/*.clusterserviceversion.yaml
  mapfile -t labels < <(sed -n 's/^  \(.*\): \(.*\)/--config.label=\1=\2/p' "$bundle/metadata/annotations.yaml")
  "$checkout/scripts/pack-image.sh" "$bundle" "$work/bundle-layout:latest" "${labels[@]}"
  tar --create --file "$dist/route-acme-bundle.oci.tar" --directory "$work/bundle-layout" .
}

# A CycloneDX list of the crates that are linked into a binary. Cargo.lock would add those of the tests.
add_sbom() {
  local binary targets=()
  for binary in "$dist"/route-acme-{linux,darwin}-*; do
    [[ -f $binary ]] || continue
    targets+=("--target=$(sed -E 's/.*-(linux|darwin)-(.*)/\2-\1/; s/amd64/x86_64/; s/arm64/aarch64/
      s/linux/unknown-linux-gnu/; s/darwin/apple-darwin/' <<<"$binary")")
  done
  cargo tree --locked --manifest-path "$checkout/Cargo.toml" --package route-acme --edges normal,no-proc-macro \
    "${targets[@]}" --prefix none --format '{p}|{l}|' |
    jq --raw-input --slurp '
      [split("\n")[] | capture("^(?<name>\\S+) v(?<version>[^ |]+)[^|]*\\|(?<license>[^|]*)")] | unique |
      map({type: "library", name, version, purl: "pkg:cargo/\(.name)@\(.version | @uri)",
           licenses: [.license | select(. != "") | {expression: gsub(" */ *"; " OR ")}]}) |
      {bomFormat: "CycloneDX", specVersion: "1.5", version: 1,
       metadata: {component: (.[] | select(.name == "route-acme") | .type = "application")},
       components: map(select(.name != "route-acme"))}' >"$dist/route-acme.cdx.json"
}

add_commands "$@"
"$checkout/scripts/build-image.sh" "$dist"/route-acme-linux-* "$dist/route-acme.oci.tar" >/dev/null
image=$repository@$(digest_of "$dist/route-acme.oci.tar")
add_chart
add_bundle
add_sbom
printf '%s\n' "$image" "$repository/bundle@$(digest_of "$dist/route-acme-bundle.oci.tar")" >"$dist/images.txt"

add_manifests install-cluster-wide cluster-wide "namespace: route-acme"
add_manifests install-single-namespace single-namespace
add_manifests install-specific-namespaces specific-namespaces "namespace: route-acme"
add_manifests served-namespace specific-namespaces/served-namespace \
  'patches:' '- target: {kind: RoleBinding}' '  patch: |' '    - {op: add, path: /subjects/0/namespace, value: route-acme}'
for issuer in "$work"/deploy/issuers/*; do
  add_manifests "issuer-${issuer##*/}" "issuers/${issuer##*/}"
done
awk 'FNR == 1 { print "---" } 1' "$checkout"/crds/*.yaml >"$dist/crds.yaml"

(cd "$dist" && sha256sum -- * >"$work/SHA256SUMS")
mv "$work/SHA256SUMS" "$dist"
rm -rf "$output"
mkdir -p "$(dirname "$output")"
mv "$dist" "$output"
echo "$output holds route-acme $version, with the image $image"
