#!/bin/sh
# Takes the example through its whole life, in a network with no route out and a store of its own.
set -eu
cd "$(dirname "$0")/../.."

run() {
    printf '\n$ %s\n' "$*"
    "$@"
}

build_and_cross_the_gap() {
    if [ "$(id -u)" != 0 ] || [ ! -d /sys/fs/cgroup/memory ]; then
        echo "The test cluster needs root on Linux, with cgroup v1." >&2
        exit 1
    fi
    python -m tests.bed.cluster packages
    python -m tests.bed.programs --all
    work=$(mktemp -d /tmp/full-stack-XXXXXX)
    trap 'STATE=$work/cluster tests/bed/cluster.sh down; rm -rf "$work"' EXIT
    trap 'exit 1' INT TERM

    printf '$ dunnage create examples/full-stack\n'
    package=$(python -m tests.bed.full_stack "$work")
    kubernetes=$(python -c 'from tests.bed.programs import Programs; print(Programs.bin)')
    # None of your own settings come along.
    env -i PATH="$PATH" TERM="${TERM:-dumb}" LANG=C.UTF-8 HOME="$work" K8S_BIN="$kubernetes" \
        tests/bed/cluster.sh network examples/full-stack/demo.sh "$package"
}

with_aws() (
    export AWS_ENDPOINT_URL=http://127.0.0.1:5000 AWS_EC2_METADATA_DISABLED=true
    export AWS_ACCESS_KEY_ID=demo-access-key AWS_SECRET_ACCESS_KEY=demo-secret-key
    export HTTP_PROXY=$AWS_ENDPOINT_URL NO_PROXY=127.0.0.1 # for S3 Control's host names
    "$@"
)

as_teammate() (
    export KUBECONFIG="$HOME/kubeconfig" HOME="$HOME/teammate"
    "$@"
)

get() {
    curl --fail --silent --max-time 5 --retry 60 --retry-delay 1 --retry-all-errors "$1"
}

show_site() {
    printf '\n$ curl 127.0.0.1:30080\n'
    get 127.0.0.1:30080
}

across_the_gap() {
    moto_server -H 127.0.0.1 -p 5000 >/dev/null 2>&1 &
    moto=$!
    trap 'kill $moto' EXIT
    trap 'exit 1' INT TERM
    get 127.0.0.1:5000 >/dev/null
    folder=CLUSTER_FOLDER=$HOME/cluster

    printf '\n# No route out, no bucket and no cluster.\n'
    with_aws run dunnage deploy "$1" --set "$folder" --confirm
    show_site
    run dunnage status full-stack

    printf '\n# The application alone, with no AWS variables.\n'
    run dunnage deploy "$1" --set "$folder" --set GREETING=Hej --layer app --confirm
    show_site

    printf '\n# A teammate, with an empty home and only a kubeconfig.\n'
    run dunnage kubeconfig full-stack -o "$HOME/kubeconfig"
    as_teammate run dunnage status
    as_teammate run dunnage output full-stack bucket

    printf '\n# The application goes first, and the bucket last.\n'
    with_aws run dunnage remove full-stack --confirm
}

if [ $# = 0 ]; then build_and_cross_the_gap; else across_the_gap "$1"; fi
