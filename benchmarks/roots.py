"""Many small roots, independent and chained, beside Terragrunt and the bare engine.

A root is one `terraform_data`. With no provider and no network, the engine does the least that it
can, so that what the tool around it adds shows the most.
"""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import DUNNAGE, Bench, Row, Run, faster, in_turn, run, within
from dunnage.host import measure_capacity
from tests.bed.programs import ENGINE_VERSIONS, TERRAGRUNT, USUAL, Programs

PARALLEL = measure_capacity().engines
"""dunnage's default, which the others are given too."""
_ROOT = """\
variable "given" { type = string }
resource "terraform_data" "this" { input = { name = "NAME", given = var.given } }
output "id" { value = terraform_data.this.id }
"""
APPLY, _PLAN = "`terragrunt run --all apply`", "`terragrunt run --all plan`"
_UNIT = 'inputs = { given = "nothing" }\n'
_CHAINED_UNIT = """\
dependency "before" { config_path = "../BEFORE" }
inputs = { given = dependency.before.outputs.id }
"""


class Estate:
    """The same roots three times: as a package, as Terragrunt's units, and bare."""

    code, resources = _ROOT, 1
    prefix = ()
    """What the commands are run through, such as `nsenter`."""

    def __init__(self, bench, count, *, chained=False, **env):
        self.folder = bench.folder / ("chained" if chained else "independent")
        self._passed = list(env)
        self.names = [f"root-{number:03}" for number in range(count)]
        self.before = dict(zip(self.names[1:], self.names, strict=False)) if chained else {}
        self.home, self.live = self.folder / "state", self.folder / "live"
        self.env = bench.env(DUNNAGE_HOME=self.home, **env)
        for name in self.names:
            self._write_root(self.folder / "source", name)
        self.package = self.create()

    def _write_root(self, parent, name):
        (folder := parent / name).mkdir(parents=True)
        (folder / "main.tf").write_text(self.code.replace("NAME", name))
        return folder

    def create(self):
        source, components = self.folder / "source", []
        for name in self.names:
            before = self.before.get(name)
            given = f"${{{{ outputs.{before}.id }}}}" if before else "nothing"
            component = {"name": name, "required": True, "inputs": {"given": given}}
            # Without `needs`, a component follows the one before it, as in Zarf.
            needs = [before] if before else []
            settings = {"source": f"./{name}", "passEnv": self._passed}
            components.append(component | {"needs": needs, "terraform": settings})
        definition = {
            "kind": "ZarfPackageConfig",
            "metadata": {"name": "roots", "version": "1.0.0"},
            "engine": {"name": "opentofu", "version": ENGINE_VERSIONS["opentofu"]},
            "providerMirrors": [str(Programs.provider_mirror)],
            "components": components,
        }
        (source / "dunnage.yaml").write_text(json.dumps(definition, indent=1))
        run(DUNNAGE, "create", source, "--skip-validate", "-o", self.folder, env=self.env)
        [package] = self.folder.glob("*.tar.zst")
        return package

    def first_deploy(self):
        """It verifies and unpacks the engine too, which Terragrunt finds installed."""
        shutil.rmtree(self.home, ignore_errors=True)
        return self._deploy("applied")

    def deploy_again(self):
        return self._deploy("unchanged")

    def _deploy(self, status, *flags, count=None):
        command = (DUNNAGE, "deploy", self.package, "--confirm", "--json", *flags)
        done = run(*self.prefix, *command, env=self.env)
        self._expect(done, f'"status": "{status}"', count)
        return done

    def drift(self):
        done = run(DUNNAGE, "drift", "roots", "--json", env=self.env)
        self._expect(done, '"status": "in-sync",\n          "checked"')
        return done

    def terragrunt_first(self):
        shutil.rmtree(self.live, ignore_errors=True)
        for name in self.names:
            before = self.before.get(name)
            unit = _CHAINED_UNIT.replace("BEFORE", before) if before else _UNIT
            (self._write_root(self.live, name) / "terragrunt.hcl").write_text(unit)
        return self._terragrunt(f"Resources: {self.resources} added", "apply")

    def terragrunt_again(self):
        return self._terragrunt("Resources: 0 added, 0 changed", "apply")

    def terragrunt_drift(self):
        return self._terragrunt("No changes.", "plan", "-detailed-exitcode")

    def _terragrunt(self, outcome, *command, count=None):
        flags = ("--non-interactive", "--no-color", "--tf-path=tofu", f"--parallelism={PARALLEL}")
        command = ("terragrunt", "run", "--all", *flags, "--", *command)
        done = run(*self.prefix, *command, env=self.env, cwd=self.live)
        self._expect(done, outcome, count)
        return done

    def _expect(self, done, outcome, count=None):
        if (found := done.output.count(outcome)) != (count or len(self.names)):
            raise SystemExit(f"{found} roots say {outcome!r}:\n{done.output[-4000:]}")

    def lay_out_bare(self):
        """With the states that dunnage made, so each plan must find no change."""
        for name in self.names:
            [state] = self.home.glob(f"workspaces/*/{name}/**/terraform.tfstate")
            folder = self._write_root(self.folder / "bare", name)
            shutil.copy(state, folder)
            [resource] = json.loads(state.read_text())["resources"]
            given = resource["instances"][0]["attributes"]["input"]["value"]["given"]
            (folder / "terraform.tfvars").write_text(f'given = "{given}"\n')

    def bare_plans(self, parallel):
        def plan(name):
            subprocess.run(
                ["tofu", "plan", "-input=false", "-detailed-exitcode"],
                cwd=self.folder / "bare" / name,
                env=self.env,
                stdout=subprocess.DEVNULL,
                check=True,
            )

        began = time.perf_counter()
        with ThreadPoolExecutor(parallel) as pool:
            list(pool.map(plan, self.names))
        return Run(time.perf_counter() - began, 0)


def measure(bench: Bench) -> Iterator[Row]:
    Programs().require(*USUAL, TERRAGRUNT)
    count = 2 if bench.trial else 40
    for chained in (False, True):
        yield from compare(Estate(bench, count, chained=chained), bench.rounds)


def compare(estate, rounds):
    shape = f"{len(estate.names)} {estate.folder.name} roots"
    first = in_turn(rounds, {"ours": estate.first_deploy, "peer": estate.terragrunt_first})
    yield faster(f"{shape}: first deploy", first["ours"], APPLY, first["peer"], 0.9)

    estate.lay_out_bare()
    contenders = {
        "deploy": estate.deploy_again,
        "apply": estate.terragrunt_again,
        "drift": estate.drift,
        "plan": estate.terragrunt_drift,
        "bare": lambda: estate.bare_plans(PARALLEL),
    }
    # A deploy plans a root once it knows its inputs, so along a chain it plans one at a time.
    if estate.before:
        contenders["in order"] = lambda: estate.bare_plans(1)
    found = in_turn(rounds, contenders)
    at_once = (f"bare plans, {PARALLEL} at a time", found["bare"])
    floor = ("bare plans, in order", found["in order"]) if estate.before else at_once
    yield faster(f"{shape}: no change", found["deploy"], APPLY, found["apply"], 2)
    yield within(f"{shape}: no change", found["deploy"], *floor, 1.3)
    yield faster(f"{shape}: `drift`", found["drift"], _PLAN, found["plan"], 2)
    yield within(f"{shape}: `drift`", found["drift"], *at_once, 1.3)
