"""Running `onCreate` actions, on the builder's machine."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dunnage import disk, host
from dunnage.actions.commands import ActionContext, run_command
from dunnage.actions.environment import with_programs
from dunnage.actions.waits import run_wait
from dunnage.errors import DunnageError, Problem, blaming
from dunnage.events import ChildOutput, Note, Warned
from dunnage.kinds.actions.lint import helpers_used
from dunnage.kinds.actions.settings import Actions, LocatedAction
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop
from dunnage.protocol.pack import PackContext
from dunnage.sources.builtin_tools import helper_for_building


def run_at_create(settings: Actions, context: PackContext, *lists: str) -> None:
    try:
        _run(settings.listed("onCreate", *lists), context)
    except DunnageError:
        try:
            _run(settings.listed("onCreate", "onFailure"), context)
        except DunnageError as second:
            context.fetcher.emit(Warned(problem=replace(second.problems[0], severity="warning")))
        raise


def _run(listed: Sequence[LocatedAction], context: PackContext) -> None:
    if not listed:
        return
    emit, node = context.fetcher.emit, context.component.name
    # Not in tmpdir, which hardened machines mount noexec.
    with tempfile.TemporaryDirectory(dir=disk.private_folder(context.fetcher.cache)) as programs:
        around = ActionContext(
            folder=context.definition.folder.absolute(),
            scratch=context.scratch,
            env=with_programs(os.environ, _tools(listed, context), Path(programs)),
            stop=Stop(),
            redactor=Redactor(),
            show=lambda text, stream: emit(ChildOutput(node=node, text=text, stream=stream)),
            warn=lambda text: emit(Warned(problem=Problem(text, severity="warning", node=node))),
        )
        for each in listed:
            emit(Note(node=node, text=f"running {each.address}: {each.action.label}"))
            with blaming(context.locate(*each.path)):
                if each.action.wait:
                    run_wait(each.action, each.action.texts(), None, around.stop)
                else:
                    run_command(each.action, each.defaults, {}, around)


def _tools(listed: Sequence[LocatedAction], context: PackContext) -> dict[str, Path]:
    tools = {
        tool.name: context.fetcher.content.folder(tool.files, tool.links) / tool.executable
        for tool in context.tools
        if tool.platform == host.this_platform()
    }
    missing = helpers_used(listed) - tools.keys()
    return tools | {name: helper_for_building(name, context.fetcher.emit) for name in missing}
