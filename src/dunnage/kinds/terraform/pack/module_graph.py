"""The tree of module calls, read as far as it goes without downloading."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage.disk import is_dir, real
from dunnage.errors import Location, Problem, suggest
from dunnage.hcl.module import Declaration, Module, ModuleOrigin, load_module
from dunnage.hcl.module_address import clean_relative, is_relative, subfolder_of
from dunnage.hcl.values import GAP, UNKNOWN, is_known
from dunnage.kinds.terraform.pack.patterns import PatternScope, before_deploy

MODULES = ".terraform/modules"
MODULE_LIST = f"{MODULES}/modules.json"
_STARTED = re.compile(r"^Downloading (.+?)(?: (\d\S*))? for ([\w-]+)\.\.\.$", re.MULTILINE)
_FINISHED = re.compile(r"^- ([\w-]+) in (.+)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class ModuleCall:
    caller: ModuleInstance
    name: str
    declaration: Declaration
    source: str
    version: str

    @property
    def key(self) -> str:
        return f"{self.caller.key}.{self.name}".lstrip(".")

    @property
    def location(self) -> Location:
        return self.declaration.settings["source"].location

    @property
    def is_computed(self) -> bool:
        """Whether its source or version comes from a variable or a local."""
        settings = self.declaration.settings
        return any(settings[key].data() is None for key in ("source", "version") if key in settings)


@dataclass(frozen=True, eq=False)
class ModuleInstance:
    """A module as one call sees it."""

    module: Module
    scope: PatternScope
    open_scope: PatternScope
    """The same, but without the root module's defaults, which a deploy may replace."""
    folder: str = "."
    """Where the engine will find it, from the root module."""
    call: ModuleCall | None = None
    source: str = ""
    """The address as the engine spells it."""
    version: str = ""

    @property
    def key(self) -> str:
        return self.call.key if self.call else ""


class ModuleGraph:
    def __init__(self, root: Module, values: Mapping[str, Any], engine: str) -> None:
        self.nodes: list[ModuleInstance] = []
        self.pending: list[ModuleCall] = []
        """Calls of modules that have yet to be downloaded."""
        self.problems: list[Problem] = list(root.problems)
        self._engine = engine
        self._modules = {(root.folder, root.origin): root}
        given = {name: before_deploy(each) for name, each in values.items() if each is not None}
        without_defaults = dict.fromkeys(root.variables, UNKNOWN) | given
        scope = PatternScope(root, dict.fromkeys(values, UNKNOWN) | given)
        self._visit(ModuleInstance(root, scope, PatternScope(root, without_defaults)))

    def origins(self) -> list[ModuleOrigin]:
        """Where the modules come from. The root module's is first."""
        return list(dict.fromkeys(node.module.origin for node in self.nodes))

    def attach(
        self,
        call: ModuleCall,
        path: Path,
        origin: ModuleOrigin,
        *,
        folder: str,
        source: str,
        version: str = "",
    ) -> None:
        """Add the module at `path` as the answer to `call`, with all that it calls locally."""
        if (path, origin) not in self._modules:
            self._modules[path, origin] = load_module(path, origin, self._engine)
            self.problems += self._modules[path, origin].problems
        module = self._modules[path, origin]
        above: ModuleInstance | None = call.caller
        while above:
            downloaded_again = (above.source, above.version) == (source, version)
            if above.module is module or (downloaded_again and not is_relative(source)):
                remedy = "Break the circle: a module cannot call itself or one of its callers."
                self._refuse(f"module '{call.name}' ends up calling itself", remedy, call.location)
                return
            above = above.call.caller if above.call else None
        scopes = [
            s.child(module, call.declaration) for s in (call.caller.scope, call.caller.open_scope)
        ]
        self._visit(ModuleInstance(module, scopes[0], scopes[1], folder, call, source, version))

    def _visit(self, node: ModuleInstance) -> None:
        self.nodes.append(node)
        for name, declaration in sorted(node.module.declared("module").items()):
            if call := self._read_call(node, name, declaration):
                if is_relative(call.source):
                    self._follow(call)
                else:
                    self.pending.append(call)

    def _read_call(
        self, node: ModuleInstance, name: str, declaration: Declaration
    ) -> ModuleCall | None:
        if not name.replace("-", "_").isidentifier():
            remedy = "Use letters, digits, underscores and hyphens, and start with a letter."
            self._refuse(f"'{name}' cannot name a module", remedy, declaration.location)
            return None
        if "source" not in declaration.settings:
            remedy = 'Add one, such as source = "./modules/network".'
            self._refuse(f"module '{name}' has no source", remedy, declaration.location)
            return None
        texts = {"version": ""}
        for key in ("source", "version"):
            setting = declaration.settings.get(key)
            if setting and setting.expression[:2] != ("literal", None):
                texts[key] = node.scope.text(setting.expression)
                if not is_known(node.scope.value(setting.expression)) or GAP in texts[key]:
                    summary = f"the {key} of module '{name}' is not known until the deploy"
                    remedy = "Modules are fetched by `create`: write it out, or use plain values."
                    self._refuse(summary, remedy, setting.location)
                    return None
        return ModuleCall(node, name, declaration, texts.get("source", ""), texts["version"])

    def _follow(self, call: ModuleCall) -> None:
        caller, source = call.caller, clean_relative(call.source)
        origin = caller.module.origin
        written = Path(os.path.normpath(caller.module.folder / source))
        path = real(written)
        summary = f"module '{call.name}' names {call.source}"
        if not origin.holds(path):
            remedy = "Give the address of the whole repository, with //DIRECTORY after it."
            self._refuse(f"{summary}, which is outside its package", remedy, call.location)
        elif not is_dir(path):
            remedy = suggest_path(written, "directories there")
            self._refuse(f"{summary}, and there is no such directory", remedy, call.location)
        elif reason := origin.exclusions.reason(path):
            remedy = "Move the module, or stop excluding it."
            if origin.exclusions.git_ignored(path):
                remedy = "To pack it, list its directory under `include`."
            self._refuse(f"{summary}, which is not packed: {reason}", remedy, call.location)
        else:
            step = source if path == written else os.path.relpath(path, caller.module.folder)
            folder = posixpath.normpath(f"{caller.folder}/{step}")
            self.attach(call, path, origin, folder=folder, source=source)

    def _refuse(self, summary: str, remedy: str, location: Location) -> None:
        self.problems.append(Problem(summary, "", remedy, location))


def suggest_path(missing: Path, noun: str = "files there") -> str:
    """The remedy for a path that leads nowhere, from the first step of it that fails."""
    try:
        while not missing.parent.is_dir():
            missing = missing.parent
        names = [path.name for path in missing.parent.iterdir() if not path.name.startswith(".")]
    except (OSError, ValueError):
        return "Check the path and its permissions."
    if missing.name in names:
        return f"Check what '{missing.name}' is, and where it leads if it is a link."
    return suggest(missing.name, names, noun=noun)


@dataclass(frozen=True)
class Download:
    source: str
    """As the engine spells it, with any credentials."""
    version: str
    package: Path
    subfolder: str
    commit: str = ""
    """Empty until it has been asked of git, and for what is not a repository."""


def read_installed(folder: Path, printed: str, sources: Mapping[str, str]) -> dict[str, Download]:
    """By the engine's key. `sources` has the addresses that the root in `folder` calls, by name."""
    if (folder / MODULE_LIST).exists():
        records = json.loads((folder / MODULE_LIST).read_bytes())["Modules"]
    else:
        records = _from_progress(printed, sources)
    found = {}
    for record in records:
        if record["Key"] and not is_relative(record["Source"]):
            package = real(folder / MODULES / record["Key"])
            subfolder = posixpath.relpath(real(folder / record["Dir"]), package)
            version = record.get("Version", "")
            found[record["Key"]] = Download(record["Source"], version, package, subfolder)
    return found


def _from_progress(printed: str, sources: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Read the modules from the engine's output, since it writes no list after an error.

    A bare Zarf token is such an error, and so is an `import` block in a root called as a module.
    """
    finished = dict(_FINISHED.findall(printed))
    for address, version, name in _STARTED.findall(printed):
        if name in finished and name in sources:
            # A registry may add a subfolder of its own, which is no part of the address.
            found = "." if version else posixpath.relpath(finished[name], f"{MODULES}/{name}")
            if (subfolder := posixpath.normpath(subfolder_of(sources[name]) or found)) != ".":
                base, mark, query = address.partition("?")
                address = f"{base}//{subfolder}{mark}{query}"
            yield {"Key": name, "Source": address, "Version": version, "Dir": finished[name]}
