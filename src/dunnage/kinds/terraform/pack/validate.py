"""Running the engine's `validate` on a packed module, so that invalid code is never shipped.

It runs on a copy, with no `init`: the modules are laid out already, the providers are linked, and
no backend is reached. A pass is cached under a digest of all that the engine would read.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dunnage import disk, host
from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Interrupted, Location, Problem, raise_errors
from dunnage.events import Note, Warned
from dunnage.hcl.literals import quote
from dunnage.kinds.terraform.engine_versions import takes
from dunnage.kinds.terraform.pack.engine_support import fetch_supported
from dunnage.kinds.terraform.pack.fetch import Engines
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK
from dunnage.kinds.terraform.pack.validate_verdict import (
    Known,
    cannot_run,
    certain_errors,
    reads_the_machine,
)
from dunnage.kinds.terraform.run.diagnostics import OVERRIDE_FILE, place_of
from dunnage.kinds.terraform.run.stage import entry_digest
from dunnage.process.capture import capture_group
from dunnage.process.environment import closed_environment, short_path_to
from dunnage.protocol.pack import PackContext
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.providers import Requirement, fetch_provider
from dunnage.state.records import digest_of

_LOCAL_BACKEND = {OVERRIDE_FILE: json.dumps({"terraform": {"backend": {"local": {}}}})}
_REMEDY = "Correct the code. If it is valid only where it is deployed, pass --skip-validate."


@dataclass(frozen=True)
class StagedModule:
    """A root module with all that it calls, as far as `create` can know it."""

    tree: Path
    root: str
    """The root module's path in `tree`."""
    locate: Callable[[str, int, str | None], Location]
    """Turns a file from the root module, a line and its text into the user's own place."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts to write over the copy, by their paths from the root module."""
    known: Known = "values"
    guessed: frozenset[tuple[str, int]] = frozenset()
    """The files and lines that hold a stand-in for what only the deploy knows."""
    var_files: Sequence[str] = ()
    """From the root module. The engine reads them only for what it needs to load the code."""
    workspace: str = "default"


def validate_module(
    module: StagedModule, carried: Sequence[Carried], engines: Engines, context: PackContext
) -> None:
    """Raise the errors that any deploy would meet. `carried` has the engine and the providers."""
    if not context.validate:
        return
    fetcher, node = context.fetcher, context.component.name
    programs = [each for each in carried if each.role in ("engine", "provider")]
    passed = fetcher.cache / "validated" / _key(module, programs)
    if passed.exists():
        return
    try:
        errors = _run_validate(module, _for_this_machine(programs, engines, context), context)
    except Interrupted:
        raise
    except DunnageError as error:
        cause = error.problems[0]
        problem = Problem(
            "its code was not validated, since the engine or a provider does not run here",
            f"{cause.summary}\n{cause.detail}".strip(),
            f"Build on one of the package's platforms, or offer those for {host.this_platform()} "
            "too. --skip-validate does not try.",
            severity="warning",
        )
        fetcher.emit(Warned(problem=replace(problem, node=node)))
        return
    known = module.known
    if errors and known == "values" and any(map(reads_the_machine, _code_of(module))):
        known = "names"
    certain = certain_errors(errors, known, module.guessed)
    raise_errors(dict.fromkeys(_problem(each, module) for each in certain))
    if errors:
        text = f"Validated in part, since it needs what only a deploy has ({errors[0]['summary']})"
        fetcher.emit(Note(text=text, node=node))
    disk.write_private(passed, b"", durable=False)


def _code_of(module: StagedModule) -> Iterator[str]:
    yield from module.files.values()
    for path in module.tree.rglob("*"):
        if path.name.removesuffix(".json").endswith((".tf", ".tofu")) and path.is_file():
            yield disk.decode(path.read_bytes())


def _key(module: StagedModule, programs: Sequence[Carried]) -> str:
    entries = {}
    for parent, folders, files in os.walk(module.tree):
        for path in (Path(parent, name) for name in (*folders, *files)):
            entries[path.relative_to(module.tree).as_posix()] = entry_digest(path)
    settings = [module.root, dict(module.files), module.known, module.var_files, module.workspace]
    return digest_of([entries, settings, [each.model_dump() for each in programs]])


def _for_this_machine(
    programs: Sequence[Carried], engines: Engines, context: PackContext
) -> list[Carried]:
    """The same versions for this platform. Any that are fetched for it stay out of the lock."""
    here = host.this_platform()
    if here in context.platforms:
        return [each for each in programs if each.platform == here]
    fetcher = Fetcher(cache=context.fetcher.cache, scratch=context.fetcher.scratch)
    fetcher.stop = context.fetcher.stop
    found = []
    for each in (each for each in programs if each.platform == context.platforms[0]):
        if each.role == "engine":
            settings = engines.own or context.definition.package.engine
            if not (isinstance(settings.shasum, dict) and here in settings.shasum):
                settings = settings.model_copy(update={"source": None})
            settings = settings.model_copy(update={"version": each.version})
            found.append(fetch_supported(settings, here, context.definition.folder, fetcher))
        else:
            wanted, mirrors = Requirement(each.name, each.version), context.provider_mirrors
            fetched = fetch_provider(wanted, platform=here, mirrors=mirrors, fetcher=fetcher)
            found.append(fetched.carried)
    return found


def _run_validate(
    module: StagedModule, programs: Sequence[Carried], context: PackContext
) -> list[dict[str, Any]]:
    """Return the engine's errors. It raises if the engine could not judge the code."""
    work, content = Path(tempfile.mkdtemp(dir=context.scratch)), context.fetcher.content
    folder = shutil.copytree(module.tree, work / "tree", symlinks=True) / module.root
    [engine] = (each for each in programs if each.role == "engine")
    providers = [each for each in programs if each.role == "provider"]
    # With no hashes in the lock file, the engine does not read each provider to check it again.
    lock = (f"provider {quote(p.name)} {{\n  version = {quote(p.version)}\n}}\n" for p in providers)
    for name, text in {**module.files, **_LOCAL_BACKEND, PROVIDER_LOCK: "".join(lock)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    for each in providers:
        version = folder / ".terraform" / "providers" / each.name / each.version
        version.mkdir(parents=True, exist_ok=True)
        unpacked = content.folder(each.files, each.links)
        (version / each.platform.replace("/", "_")).symlink_to(unpacked, target_is_directory=True)
    (work / "empty.tfrc").touch()
    env = closed_environment(os.environ, ()) | {
        "TF_CLI_CONFIG_FILE": str(work / "empty.tfrc"),
        "TF_WORKSPACE": module.workspace,
        "TF_INPUT": "0",
        "CHECKPOINT_DISABLE": "1",
        "TMPDIR": str(short_path_to(Path(tempfile.gettempdir()))),
    }
    program = content.folder(engine.files, engine.links) / engine.executable
    command = [str(program), "validate", "-json"]
    if takes(engine.name, engine.version, "validate", "-var-file"):
        command += (f"-var-file={name}" for name in module.var_files)
    done = capture_group(command, env=env, cwd=folder, stop=context.fetcher.stop)
    disk.remove_tree(work)
    try:
        diagnostics = json.loads(done.stdout)["diagnostics"]
    except (ValueError, KeyError, TypeError) as error:
        summary = f"`{program.name} validate` gave no verdict"
        raise DunnageError(summary, detail=done.stderr.strip()) from error
    errors = [each for each in diagnostics if each["severity"] == "error"]
    for each in filter(cannot_run, errors):
        raise DunnageError(each["summary"], detail=each["detail"])
    return errors


def _problem(diagnostic: dict[str, Any], module: StagedModule) -> Problem:
    place = place_of(diagnostic)
    location = place and module.locate(*place)
    return Problem(diagnostic["summary"], diagnostic.get("detail", "").strip(), _REMEDY, location)
