"""From 100 to 1,000 components.

The engine takes most of a root's time, and would hide a cost of dunnage's that grows too fast. So
the same is done with components that each write one file, where all the time is dunnage's. Those
are cheap enough for the default order, in which one runs at a time. The life of 1,000 real roots
takes minutes, so beyond `create` it is measured only with `--long`.
"""

from collections.abc import Iterator

from benchmarks.measuring import DUNNAGE, GROWTH_TARGET, Bench, Row, grown, run
from dunnage import disk
from dunnage.definition.document import dump_yaml
from tests.bed.programs import ENGINE_VERSIONS, USUAL, Programs

CHAINS = 4
_ROOT = """\
variable "given" { default = "NAME" }
resource "terraform_data" "this" { input = var.given }
output "id" { value = terraform_data.this.id }
"""


def root_in_chain(source, number):
    (source / f"c{number}").mkdir()
    (source / f"c{number}" / "main.tf").write_text(_ROOT.replace("NAME", str(number)))
    inputs = {"given": f"${{{{ outputs.c{number - CHAINS}.id }}}}"} if number >= CHAINS else {}
    return {"needs": [], "inputs": inputs, "terraform": {"source": f"./c{number}"}}


def file_in_order(source, number):
    (source / f"{number}.txt").write_text(f"{number}\n")
    return {"files": [{"source": f"{number}.txt", "target": f"written/{number}.txt"}]}


class Estate:
    """Each verb checks that it did its work on every component."""

    def __init__(self, bench, write_component, count):
        self.folder, self.count = bench.folder / "estate", count
        self.env = bench.env(DUNNAGE_HOME=self.folder / "state")
        disk.remove_tree(self.folder)
        (source := self.folder / "source").mkdir(parents=True)
        definition = {
            "kind": "ZarfPackageConfig",
            "metadata": {"name": "many", "version": "1.0.0"},
            "engine": {"name": "opentofu", "version": ENGINE_VERSIONS["opentofu"]},
            "components": [
                {"name": f"c{number}", "required": True, **write_component(source, number)}
                for number in range(count)
            ],
        }
        (source / "dunnage.yaml").write_text(dump_yaml(definition))

    def create(self):
        return run(DUNNAGE, "create", "source", env=self.env, cwd=self.folder)

    def first_deploy(self, status="applied"):
        [package] = self.folder.glob("*.tar.zst")
        return self._all_are(status, "deploy", package, "--confirm")

    def deploy_again(self):
        return self.first_deploy("unchanged")

    def drift(self):
        return self._all_are("in-sync", "drift", "many")

    def status(self):
        return self._all_are("deployed", "status", "many")

    def remove(self):
        return self._all_are("removed", "remove", "many", "--confirm")

    def _all_are(self, status, *arguments):
        done = run(DUNNAGE, *arguments, "--json", env=self.env, cwd=self.folder)
        if (found := done.output.count(f'"status": "{status}"')) < self.count:
            raise SystemExit(f"{found} of {self.count} are {status}:\n{done.output[-4000:]}")
        return done


_VERBS = {
    "`create`": Estate.create,
    "first deploy": Estate.first_deploy,
    "no change": Estate.deploy_again,
    "`status`": Estate.status,
    "`drift`": Estate.drift,
    "`remove`": Estate.remove,
}


def measure(bench: Bench) -> Iterator[Row]:
    Programs().require(*USUAL)
    Estate(bench, root_in_chain, 1).create()  # so that neither size has to fetch the engine
    yield from compare(bench, "files in the default order", file_in_order, _VERBS, bench.rounds)
    verbs = _VERBS if bench.long else {"`create`": Estate.create}
    yield from compare(bench, f"roots in {CHAINS} chains", root_in_chain, verbs, 1)
    if not bench.long:
        yield Row(
            "1,000 roots: the other verbs", "not run without `--long`", "", "", GROWTH_TARGET, None
        )


def compare(bench, what, write_component, verbs, rounds):
    def one_life(count):
        estate = Estate(bench, write_component, count)
        return {name: verb(estate) for name, verb in verbs.items()}

    few, many = (1, CHAINS + 1) if bench.trial else (100, 1000)
    small, large = [one_life(few) for _ in range(rounds)], one_life(many)
    for name, ours in large.items():
        smaller = f"{few}{' (once)' * (rounds == 1)}"
        yield grown(f"{many:,} {what}: {name} (once)", ours, smaller, [one[name] for one in small])
