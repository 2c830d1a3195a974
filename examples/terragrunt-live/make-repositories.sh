#!/bin/sh
# Makes the two git repositories that the tree names, in the new folder $1.
set -eu
cp -R "$(dirname "$0")/repositories" "$1"
cd "$1"

release() {
  git -C "$1" add .
  git -C "$1" -c user.name=Example -c user.email=example@example.org commit -qm "$2"
  git -C "$1" tag "$2"
}

for name in modules subnets; do
  mv "$name" "$name.git"
  git -C "$name.git" init -q
  release "$name.git" v1
done
printf 'locals {\n  zones = 2\n}\n' >modules.git/network/zones.tf
release modules.git v2
