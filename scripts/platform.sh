#!/bin/sh
# Prints this machine's system and architecture as a release names them, such as linux-amd64.
uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/amd64/; s/aarch64/arm64/'
