"""The Terragrunt oracle: running one tree under plain Terragrunt and under dunnage.

A tree reports what happens to it by appending lines to the file that `$EVENTS` names. `MODULE`
does so for its creation and its destruction, and `hook` for a hook. Each line starts with its unit.
"""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from dunnage.kinds.terragrunt.versions import identify
from tests.bed.cli import Cli

MODULE = """
variable "name" {}
variable "value" { default = "default" }
resource "terraform_data" "it" {
  input            = var.name
  triggers_replace = jsonencode(var.value)
  provisioner "local-exec" {
    command     = "echo \\"$NAME create $VALUE\\" >>$EVENTS"
    environment = { NAME = var.name, VALUE = coalesce(var.value, "null") }
  }
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${self.input} destroy >>$EVENTS"
  }
}
output "value" { value = var.value }
"""


def hook(kind, name, commands, script="true", **more):
    """A hook block that reports its calls. Those for a plan are left out, as only dunnage plans."""
    report = f"[ $TG_CTX_COMMAND = plan ] || echo {name} {kind} $TG_CTX_COMMAND >>$EVENTS"
    settings = {"commands": commands, "execute": ["sh", "-c", f"{report}; {script}"], **more}
    lines = (f"{key} = {json.dumps(value)}" for key, value in settings.items())
    return "\n".join([f'{kind} "{name}" {{', *lines, "}\n"])


@dataclass(frozen=True)
class Outcome:
    events: dict[str, list[str]]
    """What each unit reported, in order."""
    outputs: dict[str, dict] = field(default_factory=dict)
    order: list[str] = field(default_factory=list, compare=False)
    """The unit of each event. Units that do not depend on each other run in any order."""
    text: str = field(default="", compare=False, repr=False)

    def ran_before(self, first, second):
        last_of_first = max(index for index, unit in enumerate(self.order) if unit == first)
        return last_of_first < self.order.index(second)


class Oracle:
    """Each method does one thing both ways, insists on one outcome, and returns dunnage's."""

    def __init__(self, far: Cli, terragrunt: Path, engine: Path, source: Path, ship, env):
        """The definition in `source` has a component `tree` for `live`, which is passed EVENTS."""
        self._program, self._is_old = terragrunt, identify(terragrunt).has_old_commands
        self._live = Path(shutil.copytree(source, far.cwd / "plain", symlinks=True)) / "live"
        self.archive = ship(source)
        self.dunnage = far.with_env(**env, EVENTS=far.cwd / "dunnage.log")
        self._plain = Cli(self._live, far.env, far.prefix).with_env(
            **env,
            EVENTS=far.cwd / "plain.log",
            PATH=f"{engine.parent}{os.pathsep}{far.env['PATH']}",
            **{"TERRAGRUNT_TFPATH" if self._is_old else "TG_TF_PATH": engine},
        )

    def apply(self, *, ordered=(), outputs_of=()):
        """`ordered` are pairs of units of which the first must end before the second begins."""
        expected = self._outcome(self._plain, self.run_all("apply"))
        deployed = self.dunnage("deploy", self.archive, "--confirm")
        actual = self._outcome(self.dunnage, deployed)
        for unit in outputs_of:
            expected.outputs[unit] = self._plain_outputs(unit)
            name = f"tree/{unit.replace('.terragrunt-stack/', '')}".removesuffix("/.")
            actual.outputs[unit] = self.dunnage.json("output", "demo", name)
        return self._compare(expected, actual, ordered)

    def destroy(self, *, ordered=(), code=0):
        """A unit that survives is one that has no `destroy` among its events."""
        expected = self._outcome(self._plain, self.run_all("destroy", code))
        removed = self.dunnage("remove", "demo", "--confirm", code=code)
        return self._compare(expected, self._outcome(self.dunnage, removed), ordered)

    def run_all(self, command, code=0):
        arguments = ("run", "--all", "--non-interactive", "--", command)
        if self._is_old:
            arguments = ("run-all", command, "--terragrunt-non-interactive")
        return self._plain.finish(self._plain.spawn(self._program, *arguments), code=code)

    def _plain_outputs(self, unit):
        there = Cli(self._live / unit, self._plain.env, self._plain.prefix)
        printed = there.finish(there.spawn(self._program, "output", "-json")).json
        return {name: each["value"] for name, each in printed.items()}

    @staticmethod
    def _outcome(side, done):
        log = side.env["EVENTS"]
        lines = (
            [each.split(" ", 1) for each in log.read_text().splitlines()] if log.exists() else []
        )
        log.unlink(missing_ok=True)
        events = {}
        for unit, event in lines:
            events.setdefault(unit, []).append(event)
        return Outcome(events, {}, [unit for unit, _ in lines], done.text)

    @staticmethod
    def _compare(expected, actual, ordered):
        assert actual == expected, f"{actual}\n{expected}\n{actual.text}\n{expected.text}"
        for first, second in ordered:
            assert expected.ran_before(first, second), expected.order
            assert actual.ran_before(first, second), actual.order
        return actual
