#!/usr/bin/env bash
# Installs the programs that the lab needs and PATH lacks into target/tools/bin. Needs no root.
#
#   scripts/install-tools.sh            every program in the table
#   scripts/install-tools.sh oc helm    only these
set -euo pipefail

# To add a program, add a row: its name, where it comes from (conda or debian), and the package.
readonly table='
etcd                     conda   etcd
kube-apiserver           conda   kubernetes-server=1.34
kube-controller-manager  conda   kubernetes-server=1.34
oc                       conda   openshift-cli
kustomize                conda   kustomize
helm                     conda   kubernetes-helm
shellcheck               conda   shellcheck
pebble                   debian  pebble
knotd                    debian  knot
wrk                      debian  wrk
tinyproxy                debian  tinyproxy-bin
prometheus               debian  prometheus
promtool                 debian  prometheus
amtool                   debian  prometheus-alertmanager
jq                       conda   jq
umoci                    debian  umoci
actionlint               conda   actionlint
cargo-deny               conda   cargo-deny
moto_server              conda   moto
traefik                  conda   traefik
caddy                    conda   caddy
'

tools="$(cd "$(dirname "$0")/.." && pwd)/target/tools"
readonly tools
export PATH="$tools/bin:$PATH"

fail() {
  echo "install-tools: $*" >&2
  exit 1
}

# Each package gets its own prefix, so that one's version limits cannot hold back another.
from_conda() {
  local program=$1 package=$2 prefix="$tools/conda/${2%%=*}" installer
  if [[ ! -x $prefix/bin/$program ]]; then
    installer=$(type -P micromamba mamba conda | head -n 1) || true
    [[ -n $installer ]] ||
      fail "$program is missing. Put it on PATH, or install micromamba, mamba or conda and run this again."
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2
  fi
  [[ -x $prefix/bin/$program ]] || fail "the conda package $package has no $program."
  ln -sf "$prefix/bin/$program" "$tools/bin/$program"
}

# Package lists of our own: the machine's may be missing or stale, and only root can refresh those.
private_apt() {
  apt-get -qq -o "Dir::State::Lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt/cache" \
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)" "$@"
}

from_debian() {
  local program=$1 package=$2 root="$tools/debian/$2" packages archive path libraries
  type -P apt-get dpkg >/dev/null ||
    fail "$program is missing. Put it on PATH; Debian and Ubuntu have it in the package $package."
  if [[ -z ${apt_is_fresh:-} ]]; then
    mkdir -p "$tools/apt/lists/partial" "$tools/apt/cache/archives/partial"
    private_apt update >&2
    apt_is_fresh=yes
  fi

  # The package and whichever of its libraries this machine lacks.
  mapfile -t packages < <(private_apt install --simulate --reinstall --no-install-recommends "$package" |
    awk '$1 == "Inst" { print $2 }')
  ((${#packages[@]})) || fail "apt does not know the package $package. Put $program on PATH."
  rm -rf "$root"
  mkdir -p "$root"
  (cd "$root" && private_apt download "${packages[@]}") >&2
  for archive in "$root"/*.deb; do
    dpkg -x "$archive" "$root"
    rm "$archive"
  done

  path=$(find "$root" -type f -path "*bin/$program" -print -quit)
  [[ -n $path ]] || fail "the Debian package $package has no $program."
  libraries=$(find "$root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd :)
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$libraries" "$path" >"$tools/bin/$program"
  chmod +x "$tools/bin/$program"
}

install_if_missing() {
  local program=$1 row source package
  command -v "$program" >/dev/null && return
  row=$(awk -v program="$program" '$1 == program' <<<"$table")
  [[ -n $row ]] || fail "$program is not in the table in $0."
  read -r _ source package <<<"$row"
  echo "Installing $program ($source package $package)" >&2
  mkdir -p "$tools/bin"
  "from_$source" "$program" "$package"
}

[[ $(uname -s) == Linux ]] || fail "the lab runs on Linux only. On a Mac, use a Linux virtual machine."
if (($#)); then
  programs=("$@")
else
  mapfile -t programs < <(awk 'NF { print $1 }' <<<"$table")
fi
for program in "${programs[@]}"; do
  install_if_missing "$program"
done
