"""Running Terragrunt for one unit, and telling the unit's own engine calls from all others."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from dunnage.disk import real
from dunnage.events import ChildOutput
from dunnage.kinds.terraform.run.engine import Engine
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terragrunt.packed import DOWNLOADS, DOWNLOADS_VARIABLE
from dunnage.kinds.terragrunt.paths import PathAliases
from dunnage.kinds.terragrunt.run.cli import ONE_UNIT, Terragrunt
from dunnage.kinds.terragrunt.run.dependencies import (
    answer_for_dependency,
    files_to_replace,
    standing_in,
)
from dunnage.kinds.terragrunt.run.diagnostics import error_event
from dunnage.kinds.terragrunt.run.read_config_hooks import read_config_hooks
from dunnage.kinds.terragrunt.run.relay import Answer, EngineCall, EngineReply
from dunnage.kinds.terragrunt.run.staged_config import ALL_HOOKS, MUTED, READ_CONFIG, hooks_of
from dunnage.kinds.terragrunt.run.unit import Unit
from dunnage.kinds.terragrunt.versions import bundled_release
from dunnage.protocol.steps import Run

_LONGEST_VARIABLE = 128 << 10  # on Linux


def bundled_terragrunt(run: Run, unit: Unit, engine: Engine, workspace: Workspace) -> Terragrunt:
    [carried], aliases = unit.carried("tool"), PathAliases()
    program, repository = engine.path_of(carried), unit.packed.repository
    return Terragrunt(
        program,
        bundled_release(program, carried.version),
        engine.carried,
        engine.env | {DOWNLOADS_VARIABLE: aliases.to(run.files() / DOWNLOADS)},
        workspace.private,
        run.stop,
        run.step.places.engine_lock,
        None if repository is None else Path(os.path.normpath(workspace.root / repository)),
        aliases,
        engine.downloads.for_child,
    )


class UnitRunner:
    def __init__(self, run: Run, unit: Unit, engine: Engine, workspace: Workspace) -> None:
        self._run, self._unit, self._engine, self._workspace = run, unit, engine, workspace
        self.terragrunt = bundled_terragrunt(run, unit, engine, workspace)
        self._settings = dict(ONE_UNIT)
        self._has_started = read_config_hooks(run.stop).still_hold_for(run.step)
        if source := self._source():
            whole = f"{self.terragrunt.aliases.to(source)}//{unit.packed.subfolder}"
            self._settings["TG_SOURCE"] = whole.removesuffix("//")

    def run(
        self,
        arguments: Sequence[str],
        carry_out: Answer,
        *,
        muted: Collection[str] = (),
        settings: Mapping[str, str | None] = {},
    ) -> EngineReport:
        """Have Terragrunt run an engine command, without the `muted` hooks.

        `carry_out` gets the unit's own calls, once Terragrunt has set everything for them. Many
        starts stand for one Terragrunt command, so only the first runs the read-config hooks.
        """
        terragrunt, unit = self.terragrunt, self._unit
        silent = [*muted, *hooks_of([READ_CONFIG] * self._has_started, ALL_HOOKS)]
        self._has_started = True

        def answer(call: EngineCall) -> EngineReply:
            return carry_out(call) if self._is_own(call) else self._answer_other(call)

        with standing_in(files_to_replace(unit), with_inputs=unit.packed.reads_inputs):
            report = terragrunt.run(
                terragrunt.for_unit(arguments),
                self._workspace.root,
                answer,
                settings={**self._settings, MUTED: ",".join(silent), **settings},
                on_output=self._show(),
            )
            if report.code != 0 and "argument list too long" in report.plain_text():
                self._name_large_inputs(report)
        self._engine.reports.append(report)
        return report

    def _answer_other(self, call: EngineCall) -> EngineReply:
        """A hook's call, or one for a dependency with no stand-in, goes to the real engine."""
        passed_on = EngineReply(program=str(self._engine.program))
        return answer_for_dependency(call, self._unit) or passed_on

    def _is_own(self, call: EngineCall) -> bool:
        """The engine runs in the unit's directory, or in a cache that is named after it."""
        root, aliases = self._workspace.root, self.terragrunt.aliases
        names = {_cache_name(each) for each in (str(root), str(real(root)), aliases.to(root))}
        is_here = real(call.folder) == real(root) or not names.isdisjoint(call.folder.parts)
        return is_here and "TG_CTX_HOOK_NAME" not in call.env

    def _show(self) -> Callable[[str], None]:
        step = self._run.step
        if step.verb in ("apply", "destroy") or step.its_turn:
            return lambda text: self._run.emit(ChildOutput(node=step.node, text=text))
        return lambda _: None

    def _name_large_inputs(self, report: EngineReport) -> None:
        inputs = self.terragrunt.render(self._workspace.root, self._answer_other)[1].get("inputs")
        sizes = {
            name: len((value if isinstance(value, str) else json.dumps(value)).encode())
            for name, value in (inputs or {}).items()
        }
        if not sizes:
            return
        name = max(sizes, key=sizes.__getitem__)
        report.events = [event for event in report.events if "diagnostic" not in event]
        report.events.append(
            error_event(
                summary=f"the input '{name}' is too large for Terragrunt to pass on",
                detail=f"It has {sizes[name]:,} bytes. Terragrunt passes inputs in the "
                f"environment, where a variable can have {_LONGEST_VARIABLE:,} at most. Write it "
                "to an .auto.tfvars.json file with a `generate` block, or give it under the "
                "component's `inputs`.",
            )
        )

    def _source(self) -> Path | None:
        """It has one path for life, since Terragrunt names its working directory after it."""
        packed = self._unit.packed
        if packed.download:
            return self._workspace.private / "source"
        if packed.listed_source:
            return Path(os.path.normpath(self._workspace.root / packed.listed_source))
        return None


def _cache_name(folder: str) -> str:
    digest = hashlib.sha1(os.fsencode(folder), usedforsecurity=False).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")
