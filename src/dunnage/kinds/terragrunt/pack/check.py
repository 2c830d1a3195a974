"""Checking what was packed against Terragrunt's own discovery, in a copy of it.

The copy has no calls that start a command or ask a cloud, and Terragrunt sees none of this
machine's environment, so `create` still needs no credentials and has no side effects.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from dunnage import disk
from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Interrupted, Location
from dunnage.hcl.ast import Expression, HclError
from dunnage.hcl.lexer import ZARF_TOKEN
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.run.diagnostics import place_of
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terragrunt.config.functions import REPO_ROOT_COMMAND
from dunnage.kinds.terragrunt.pack.program import BundledTerragrunt
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.packed import DOWNLOADS, DOWNLOADS_VARIABLE, TREE
from dunnage.kinds.terragrunt.run.cli import Terragrunt
from dunnage.kinds.terragrunt.run.queue import Queue, generate_stacks
from dunnage.kinds.terragrunt.run.staged_config import adapt_tree
from dunnage.process.environment import short_path_to
from dunnage.protocol.pack import PackContext

_CALLS_OUT = r"run_cmd|get_aws_\w+|sops_decrypt_file"
_FOR_CREDENTIALS = re.compile(r"(TG|TERRAGRUNT)_(AUTH_PROVIDER_CMD|IAM_\w+)")
_PLACEHOLDER = "unknown"


def discover_packed(
    project: Project,
    context: PackContext,
    terragrunt: BundledTerragrunt,
    engine: Carried,
    top: Path,
    not_units: Collection[Path],
) -> set[Path] | None:
    """The user's directories in which `run --all apply` would run, or None if only a deploy can
    tell. It raises if Terragrunt fails though it had every true value.

    `top` is the directory on the user's disk that the packed tree starts at.
    """
    if not (carried := terragrunt.for_this_machine()):
        return None
    with tempfile.TemporaryDirectory(dir=context.scratch) as name:
        scratch, release = disk.real(Path(name)), terragrunt.release_of(carried)
        copy = scratch / TREE
        for part in (TREE, DOWNLOADS) if project.tree.remote_members else (TREE,):
            shutil.copytree(context.folder / part, scratch / part, symlinks=True)
        if (edited := _without_outside_calls(project, copy.parent)) is None:
            return None
        env, is_complete = _environment(project, scratch)
        is_exact = is_complete and not edited and not any(n.needs_site for n in project.notes)

        def copied(path: Path) -> Path:
            return copy / path.relative_to(top)

        program = Terragrunt(
            terragrunt.path_of(carried),
            release,
            engine,
            env,
            scratch,
            context.fetcher.stop,
            repository=project.repository and copied(project.repository),
        )
        program.given[DOWNLOADS_VARIABLE] = program.aliases.to(scratch / DOWNLOADS)
        stacks = {
            unit.stack for unit in project.units if unit.stack and unit.folder not in not_units
        }
        explain = partial(_failure, project=project, copy=copy, top=top)
        try:
            if not release.knows_its_version:
                adapt_tree(copy.parent, relax_constraints=True)
            generate_stacks(program, map(copied, sorted(stacks)), explain)
            queue = Queue(program, copied(project.tree.folder), [*map(copied, not_units)], explain)
            queued = {
                Path(os.path.normpath(top / os.path.relpath(each, copy)))
                for each in queue.units("apply")
            }
        except Interrupted:
            raise
        except DunnageError:
            if is_exact:
                raise
            return None
    return queued


def _environment(project: Project, scratch: Path) -> tuple[dict[str, str], bool]:
    """Terragrunt's environment, and whether it has a true value for all that the tree needs."""
    usual = project.environment.usual
    env = {n: v for n, v in usual.items() if isinstance(v, str) and not _FOR_CREDENTIALS.match(n)}
    reads = [item for notes in project.notes for item in notes.environment.items()]
    missing = {n for n, read in reads if n not in env and (n in usual or not read.has_default)}
    is_complete = not missing and not any(map(_FOR_CREDENTIALS.match, usual))
    ours = {
        "HOME": str(disk.private_folder(scratch / "home")),
        "TMPDIR": str(short_path_to(disk.private_folder(scratch / "tmp"))),
        "PATH": os.defpath,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    return dict.fromkeys(missing, _PLACEHOLDER) | env | ours, is_complete


def _without_outside_calls(project: Project, copy: Path) -> bool | None:
    """Put placeholders in their place. Returns whether the files hold any value that is not yet
    true, or None if such a call is where it cannot be replaced, as in JSON or in a template."""
    evaluated = {path.name for notes in project.notes for path in notes.evaluated}
    is_edited = False
    for path in copy.rglob("*"):
        is_config = path.name.endswith((".hcl", ".hcl.json")) or path.name in evaluated
        if not is_config or path.is_symlink() or not path.is_file():
            continue
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
        is_edited |= bool(re.search(ZARF_TOKEN, text))
        if not re.search(rf"\b({_CALLS_OUT})\b", text):
            continue
        try:
            calls = sorted(_outside_calls(text), key=lambda call: -call.start)
        except HclError:
            return None
        for call in calls:
            lines = "\n" * text.count("\n", call.start, call.end)
            value = "{}" if call.value == "sops_decrypt_file" else _PLACEHOLDER
            text = f'{text[: call.start]}("{value}"{lines}){text[call.end :]}'
        path.write_text(text, encoding="utf-8")
        is_edited |= bool(calls)
    return is_edited


def _outside_calls(text: str) -> Iterator[Expression]:
    pending = [each for block in parse_file(text).walk() for each in block.attributes.values()]
    while pending:
        each = pending.pop()
        if each.kind != "call" or not re.fullmatch(_CALLS_OUT, each.value):
            pending += each.parts
            continue
        words = re.findall(r'"(.*?)"', text[each.start : each.end])
        is_plain = len(words) == len(each.parts)
        if not is_plain or [w for w in words if "--terragrunt-" not in w] != REPO_ROOT_COMMAND:
            yield each


def _failure(report: EngineReport, project: Project, copy: Path, top: Path) -> DunnageError:
    """Terragrunt's complaint, with the user's own paths."""
    [first, *_] = report.diagnostics("error")
    location, shown = project.context.locate(KEY, "source"), project.origin.show(top)
    if (place := place_of(first)) and (file := Path(place[0])).is_relative_to(copy):
        actual = project.tree.disk.actual(top / file.relative_to(copy))
        location = Location(project.show(actual), place[1])
    said = f"{first['summary']}\n{first['detail']}".strip()
    return DunnageError(
        "Terragrunt cannot read the tree as it is packed",
        detail=said.replace(f"{copy}/", f"{shown}/".removeprefix("./")),
        remedy=f"Correct what it names. If a file is missing, list it under `{KEY}.include`.",
        location=location,
    )
