"""Seeded sequences of chart deploys on a real API server. See docs/dev/reliability.md."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bed.cluster import place_for_cluster
from tests.bed.programs import Programs
from tests.bed.warm import warm_starts
from tests.chaos.kubernetes.sequence import run_sequence


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.kubernetes", description=__doc__)
    parser.add_argument("--sequences", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="of the first sequence")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--replay", type=int, nargs="+", metavar="SEED")
    given = parser.parse_args()
    seeds = given.replay or range(given.seed, given.seed + given.sequences)
    counts, failed, started = Counter(), [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
        os.environ.clear()
        os.environ.update(PATH=os.defpath, HOME=folder, DUNNAGE_CONDA_CHANNEL=str(Programs.channel))
        with (
            place_for_cluster() as cluster,
            warm_starts(),
            ThreadPoolExecutor(given.workers) as pool,
        ):
            cluster.start("control")
            for outcome in pool.map(lambda seed: run_sequence(seed, cluster, Path(folder)), seeds):
                if outcome.failure or given.replay:
                    print(f"\n{outcome.explain()}\n")
                print(f"{outcome.seed:4} {'FAILED' if outcome.failure else 'ok'}", flush=True)
                counts += outcome.counts
                failed += [str(outcome.seed)] * bool(outcome.failure)
    steps = ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))
    minutes = (time.monotonic() - started) / 60
    print(f"\n{len(seeds) - len(failed)} of {len(seeds)} held, in {minutes:.1f} minutes. {steps}.")
    if failed:
        sys.exit(f'Replay: make chaos-kubernetes FLAGS="--replay {" ".join(failed)}"')


main()
