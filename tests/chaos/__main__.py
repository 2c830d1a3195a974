"""The seeded fault suite. docs/dev/reliability.md describes it."""

import argparse
import sys
import time
from collections import Counter
from itertools import takewhile

from tests.chaos.striking import PHASES
from tests.chaos.suite import open_suite
from tests.chaos.trials import FAULTS, VERBS, Trial, rounds


def _table(title, rows, columns, cell):
    lines = [[title, *columns], ["---"] * (len(columns) + 1)]
    lines += ([row, *(cell(row, column) for column in columns)] for row in rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary(outcomes, seconds):
    counted = [each for each in outcomes if each.phase]

    def cell(fault, column):
        found = [
            each
            for each in counted
            if fault in (each.trial.fault, "all") and column in (each.trial.verb, each.phase, "all")
        ]
        passed = sum(not each.failure for each in found)
        return str(len(found)) if column in PHASES else f"{passed}/{len(found)}"

    engines = Counter(each.trial.engine for each in counted)
    losses = [each.lost for each in counted if each.lost]
    cpu = sum(each.cpu for each in outcomes) / len(outcomes)
    return (
        f"{_table('Passed', (*FAULTS, 'all'), (*VERBS, 'all'), cell)}\n"
        f"{_table('Landed while', (*FAULTS, 'all'), PHASES, cell)}\n"
        f"{len(counted)} trials count: {engines['opentofu']} with OpenTofu and "
        f"{engines['terraform']} with Terraform. In {len(outcomes) - len(counted)} more, the "
        f"command ended before the fault.\nIn {len(losses)}, a killed engine lost {sum(losses)} "
        f"objects in all, which the next run named.\nIt took {seconds / 60:.1f} minutes, and "
        f"{cpu:.1f} CPU-seconds a trial."
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--trials", type=int, default=300, help="how many have to count")
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--replay", type=Trial.named, nargs="+", metavar="VERB/FAULT/SEED")
    given = parser.parse_args()
    outcomes, started = [], time.monotonic()

    def report(outcome):
        outcomes.append(outcome)
        verdict = "FAILED" if outcome.failure else "ok"
        if outcome.failure or given.replay:
            print(f"\n{outcome.explain()}\n", flush=True)
        landed = outcome.phase or "too late"
        print(f"{len(outcomes):4} {verdict:6} {outcome.cpu:4.1f} s {landed:12} {outcome.trial}")
        sys.stdout.flush()

    def more_are_needed(_):
        return sum(bool(each.phase) for each in outcomes) < given.trials

    trials = given.replay or takewhile(more_are_needed, rounds(given.seed))
    with open_suite() as suite:
        suite.run(trials, given.workers, report)
    print(f"\n{summary(outcomes, time.monotonic() - started)}")
    if failed := [each.trial.name for each in outcomes if each.failure]:
        sys.exit(f'Replay: make chaos-terraform FLAGS="--replay {" ".join(failed)}"')


main()
