"""The root modules of a tree: what each needs, their order, and their engine."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dunnage import disk, host
from dunnage.disk import is_file
from dunnage.errors import Location
from dunnage.hcl.ast import Expression
from dunnage.hcl.module import Argument, Module, ModuleOrigin, load_module, read_file
from dunnage.hcl.values import GAP, UNKNOWN
from dunnage.kinds.terraform.discover.commands import StartedPrograms
from dunnage.kinds.terraform.discover.credentials import needed_environment
from dunnage.kinds.terraform.pack.downloads.drafts import draft_downloads
from dunnage.kinds.terraform.pack.downloads.find import Code
from dunnage.kinds.terraform.pack.interface import backend_of, variables_of
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph, ModuleInstance
from dunnage.kinds.terraform.pack.patterns import PatternScope
from dunnage.kinds.terraform.pack.providers import DEFAULT_HOSTS, Needs
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK, automatic_names
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.protocol.discover import (
    ComponentDraft,
    Discovered,
    EngineSign,
    MissingInput,
    folders_below,
    is_sample,
)
from dunnage.sources.ignore_file import Exclusions

_SIGNS_OF_A_ROOT = ("*.tfvars", "*.tfvars.json", "*.tfstate", ".terraform*")
_LIBRARIES = ("modules", "_modules", "vendor")
_NAMING = ("key", "prefix", "path", "address", "secret_suffix", "schema_name", "name")
_HOLDING = ("bucket", "container_name", "storage_account_name", "organization", "namespace")
_MANAGERS = (".tool-versions", "mise.toml", ".mise.toml")
_VERSION = r"v?(\d+\.\d+(?:\.\d+)?(?:-\w+)?)?"


def discover_roots(top: Path) -> Discovered:
    origin, survey = ModuleOrigin(top, Exclusions(top, top)), Discovered()
    graphs: dict[Path, ModuleGraph] = {}
    for folder in folders_below(top):
        if origin.exclusions.reason(folder):
            continue
        module = load_module(folder, origin, "opentofu")  # which reads all that Terraform does
        if module.files and is_sample(folder, top):
            survey.passed_over[folder] = "an example or a test"
        elif module.files:
            values = {name: each.data() for name, each in _assigned(module).items()}
            graphs[folder] = ModuleGraph(module, values, "opentofu")
    called = {node.module.folder for graph in graphs.values() for node in graph.nodes[1:]}
    roots = {}
    for folder, graph in graphs.items():
        if folder in called:
            continue
        in_library = any(part in _LIBRARIES for part in folder.relative_to(top).parts)
        if in_library and not backend_of(graph.nodes[0].module):
            survey.passed_over[folder] = "a module that nothing here calls"
        else:
            roots[folder] = graph
    survey.drafts = [_draft(graph, origin) for graph in roots.values()]
    _order(survey.drafts, roots)
    return survey


def wanted_by(
    module: Module, supplied: Collection[str], beside: Module | None = None
) -> Iterator[MissingInput]:
    """The files of `beside` are copied to the module before a run."""
    supplied = {*supplied, *_assigned(module), *(_assigned(beside) if beside else ())}
    for name, variable in variables_of(module).items():
        if variable.required and name not in supplied:
            written = module.variables[name].settings.get("description")
            description = written.data() if written else None
            text = description if isinstance(description, str) else ""
            yield MissingInput(name, variable.type, text, variable.sensitive)


def providers_of(nodes: Iterable[ModuleInstance]) -> set[str]:
    addresses = Needs((node.module for node in nodes), "opentofu").by_address
    return {address.rpartition("/")[2] for address in addresses}


def holds_state(path: Path) -> bool:
    return bool(
        is_file(path) and (state := TerraformState.parse(path.read_bytes())) and not state.empty
    )


def _draft(graph: ModuleGraph, origin: ModuleOrigin) -> ComponentDraft:
    module = graph.nodes[0].module
    folder, programs, backend = module.folder, StartedPrograms(origin.show), backend_of(module)
    programs.add_modules(folder, graph.nodes)
    home = own_state(graph)
    backends = [home.backend, *(place.backend for place, _ in states_read(graph))]
    blocks = [block for node in graph.nodes for _, block in node.module.blocks("provider")]
    signs = (path for each in _SIGNS_OF_A_ROOT for path in folder.glob(each))
    draft = ComponentDraft(
        folder,
        may_be_module=not (backend or any(module.blocks("provider")) or any(signs)),
        wanted=list(wanted_by(module, ())),
        defaulted={n for n, each in module.variables.items() if "default" in each.settings},
        engine=_engine(module, origin),
        programs=programs.found,
        pass_env=needed_environment(providers_of(graph.nodes), backends, programs.found, blocks),
    )
    assigned = {name: each.data(UNKNOWN) for name, each in _assigned(module).items()}
    code = Code(graph, CodeFiles(folder, graph.origins()), [assigned], [host.this_platform()])
    draft.downloads += draft_downloads(code)
    if home.backend == "local" and holds_state(Path(home.settings["path"])):
        draft.states[Path(home.settings["path"])] = ""
    for file in sorted(folder.glob("terraform.tfstate.d/*/terraform.tfstate")):
        if holds_state(file):
            draft.hints.append(
                f"The workspace {file.parent.name} has local state too, in {origin.show(file)}. "
                "Import it into a deployment of its own, and set `workspace`."
            )
    if backend and backend.type != "local" and not backend.config:
        draft.hints.append(
            f"Its {backend.type} backend has no settings. "
            "Put what you give to `init -backend-config` under `backend.config`."
        )
    if files := _other_var_files(folder):
        draft.hints.append(
            f"The engine does not read {', '.join(files)} by itself. To use one, list it under "
            "`varFiles`, and drop the inputs that it sets."
        )
    if graph.pending:
        draft.hints.append("Its remote modules were not read. They may need more than is listed.")
    return draft


def _engine(module: Module, origin: ModuleOrigin) -> EngineSign | None:
    sign = engine_sign(module.folder, origin.base, origin.show)
    for file, _ in module.blocks("terraform", "encryption"):
        if not sign or sign.name != "opentofu":
            return EngineSign("opentofu", f"the state encryption in {file.shown}")
    return sign


def _order(drafts: list[ComponentDraft], roots: dict[Path, ModuleGraph]) -> None:
    homes = {folder: own_state(graph) for folder, graph in roots.items()}
    for draft in drafts:
        for place, location in states_read(roots[draft.folder]):
            owners = [f for f, home in homes.items() if f != draft.folder and place.may_be(home)]
            if len(owners) == 1:
                draft.needs.setdefault(owners[0], location)
            else:
                draft.hints.append(
                    f"{location} reads state whose owner could not be told. "
                    "If that is one of these components, name it in `needs`."
                )
            if place.backend == "local":
                draft.hints.append(
                    f"{location} reads a local state file, and dunnage keeps each component's "
                    "state apart. Give both root modules a remote backend, or pass the values "
                    "as `inputs`."
                )


def _assigned(module: Module) -> dict[str, Argument]:
    """What the variable files that the engine reads by itself set."""
    names = automatic_names(path.name for path in module.folder.glob("*"))
    paths = filter(None, (module.origin.content_of(module.folder / name) for name in names))
    files = [read_file(path, path.name, path.name, []) for path in paths]
    return {name: Argument(f, each) for f in files for name, each in f.body.attributes.items()}


def _other_var_files(folder: Path) -> list[str]:
    """The variable files beside the code, or in a subdirectory that has no code."""
    found = [path for depth in ("", "*/") for path in folder.glob(f"{depth}*.tfvars*")]
    automatic = automatic_names(path.name for path in found)
    return sorted(
        path.relative_to(folder).as_posix()
        for path in found
        if path.name.endswith((".tfvars", ".tfvars.json"))
        if (
            path.name not in automatic
            if path.parent == folder
            else not any(path.parent.glob("*.tf"))
        )
    )


@dataclass(frozen=True)
class StatePlace:
    backend: str
    settings: Mapping[str, str]
    """A local one's `path` is absolute."""

    def may_be(self, other: StatePlace) -> bool:
        shared = self.settings.keys() & other.settings.keys()
        return (
            self.backend == other.backend
            and any(self.settings[key].strip(GAP) for key in shared.intersection(_NAMING))
            and all(
                _fits(self.settings[key], other.settings[key])
                for key in shared.intersection((*_NAMING, *_HOLDING))
            )
        )


def own_state(graph: ModuleGraph) -> StatePlace:
    root = graph.nodes[0]
    backend, settings = "local", dict[str, Expression]()
    for _, terraform in root.module.blocks("terraform"):
        for block in (each for each in terraform.blocks if each.type in ("backend", "cloud")):
            backend = "".join(block.labels[:1]) or "cloud"
            settings = {k: v for inner in block.walk() for k, v in inner.attributes.items()}
    return _place(backend, settings, root.scope, root.module.folder)


def states_read(graph: ModuleGraph) -> Iterator[tuple[StatePlace, Location]]:
    for node in graph.nodes:
        for name, data in node.module.declared("data").items():
            if name.startswith("terraform_remote_state.") and "backend" in data.settings:
                backend = node.scope.text(data.settings["backend"].expression)
                config = data.settings.get("config")
                settings = {
                    node.scope.text(key): value
                    for each in (config.expression.walk() if config else ())
                    for key, value in each.items()
                }
                place = _place(backend, settings, node.scope, graph.nodes[0].module.folder)
                yield place, Location(data.location.file, data.location.line)


def _place(
    backend: str, settings: Mapping[str, Expression], scope: PatternScope, root: Path
) -> StatePlace:
    texts = {key: scope.text(value) for key, value in settings.items()}
    if backend == "local":
        texts = {"path": os.path.normpath(root / texts.get("path", "terraform.tfstate"))}
    return StatePlace("remote" if backend == "cloud" else backend, texts)


def _fits(one: str, other: str) -> bool:
    return any(
        re.fullmatch(".*".join(map(re.escape, re.split(f"{GAP}+", pattern))), text, re.DOTALL)
        for pattern, text in ((one, other), (other, one))
    )


def engine_sign(folder: Path, top: Path, show: Callable[[Path], str]) -> EngineSign | None:
    """Code that only OpenTofu reads decides, then a version manager's pin, then the lock file."""
    pins = list(_pins(folder, top, show))
    if only_tofu := min((*folder.glob("*.tofu"), *folder.glob("*.tofu.json")), default=None):
        by_code = EngineSign("opentofu", show(only_tofu))
        return next((pin for pin in pins if pin.name == "opentofu"), by_code)
    # OpenTofu's lock names Terraform's registry too, where a source spells that out.
    lock = _text_of(folder / PROVIDER_LOCK)
    locked = "opentofu" if "tofu init" in lock else None
    locked = locked or next((name for name, host in DEFAULT_HOSTS.items() if host in lock), None)
    if pins:
        return next((pin for pin in pins if pin.name == locked), pins[0])
    return EngineSign(locked, show(folder / PROVIDER_LOCK)) if locked else None


def _pins(folder: Path, top: Path, show: Callable[[Path], str]) -> Iterator[EngineSign]:
    """The version managers' pins, the nearest first, up to the top of the repository."""
    upward = [folder, *folder.parents]
    last = next((each for each in (top, *top.parents) if (each / ".git").exists()), top)
    for each in upward[: upward.index(last) + 1] if last in upward else [folder]:
        for engine in DEFAULT_HOSTS:
            patterns = {f".{engine}-version": rf"\A\s*(?=\S){_VERSION}"}
            patterns |= dict.fromkeys(_MANAGERS, rf"(?m)^{engine}[ \t=\"']+{_VERSION}")
            for name, pattern in patterns.items():
                if found := re.search(pattern, _text_of(each / name)):
                    yield EngineSign(engine, show(each / name), found[1])


def _text_of(path: Path) -> str:
    try:
        return disk.decode(path.read_bytes()).replace("\r\n", "\n")
    except OSError:
        return ""
