#!/bin/sh
# Takes the quickstart through its whole life, in a store of its own.
set -eu
cd "$(dirname "$0")/../.."
DUNNAGE_HOME=$(mktemp -d)
export DUNNAGE_HOME
unset DUNNAGE_STORE
trap 'rm -rf "$DUNNAGE_HOME"' EXIT

run() {
    printf '\n$ %s\n' "$*"
    "$@"
}

printf '$ dunnage create examples/quickstart -o build\n'
package=$(dunnage create examples/quickstart -o build)
run dunnage plan "$package"
run dunnage deploy "$package" --confirm
run dunnage status quickstart
run dunnage remove quickstart --confirm

cat <<NEXT

That was one file, with its engine and providers inside. It deploys with no network. Now you:

  . .venv/bin/activate
  dunnage deploy $package --set DOMAIN=my.test
  dunnage output quickstart site
  dunnage remove quickstart

To package your own code, copy examples/quickstart/dunnage.yaml beside it, point 'source' at your
root modules, and run 'dunnage create'. docs/reference/definition.md lists every key.
NEXT
