"""Commands that do little but start, beside a Python that does nothing."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.measuring import DUNNAGE, Bench, Row, in_turn, run, within
from dunnage.state.ledger import Ledger
from dunnage.state.stores.open import open_store

_RUNS_PER_ROUND = 4  # they are short, and the floor is so short that noise shows in it
_DEFINITION = """\
kind: ZarfPackageConfig
metadata: {name: estate, version: 1.0.0}
components:
  - name: root-0
    required: true
    terraform: {source: ./root}
"""
_ROOT = """\
resource "terraform_data" "part" {
  count = 3
  input = count.index
}
output "id" { value = terraform_data.part[0].id }
"""


def deploy_estate(bench, size):
    """One root is deployed, and the others' records are copies: `status` reads nothing else."""
    package = bench.folder / "estate"
    (package / "root").mkdir(parents=True)
    (package / "dunnage.yaml").write_text(_DEFINITION)
    (package / "root" / "main.tf").write_text(_ROOT)
    run(DUNNAGE, "deploy", package, "--confirm", env=bench.env())

    ledger = Ledger(open_store(bench.folder / "state" / "store"), "estate")
    first, names = ledger.node("root-0"), tuple(f"root-{number}" for number in range(size))
    for position, name in enumerate(names):
        naming = dict.fromkeys(("name", "slot", "component", "owner"), name)
        ledger.save_node(first.model_copy(update={**naming, "position": position}))
    ledger.save(ledger.record.model_copy(update={"components": names}))


def measure(bench: Bench) -> Iterator[Row]:
    size = 3 if bench.trial else 100
    deploy_estate(bench, size)
    timed = partial(run, env=bench.env())
    found = in_turn(
        bench.rounds * (1 if bench.trial else _RUNS_PER_ROUND),
        {
            "python": lambda: timed(sys.executable, "-c", "pass"),
            "help": lambda: timed(DUNNAGE, "--help"),
            "status": lambda: timed(DUNNAGE, "status", "estate"),
        },
    )
    if "\n  deploy " not in found["help"].output:
        raise SystemExit(f"--help listed no commands:\n{found['help'].output}")
    if found["status"].output.count("terraform_data.part[2]") != size:
        raise SystemExit(f"status did not show {size} roots:\n{found['status'].output}")
    floor = ("`python -c pass`", found["python"])
    yield within("`--help`", found["help"], *floor, 8)
    yield within(f"`status` of {size} components", found["status"], *floor, 20)
