"""Finding all that a root module requests while it runs, by evaluating what can be evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.hcl import values
from dunnage.hcl.ast import Block
from dunnage.hcl.evaluator import Names
from dunnage.hcl.module import Argument, Declaration, Module, SourceFile
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.downloads.in_commands import CommandReader, is_credential
from dunnage.kinds.terraform.pack.downloads.in_releases import charts_of, registry_logins
from dunnage.kinds.terraform.pack.downloads.instances import Evaluation, InstanceScope, text_of
from dunnage.kinds.terraform.pack.downloads.needs import ChartNeed, FileNeed, Need
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph
from dunnage.kinds.terraform.pack.patterns import before_deploy
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terraform.pack.shell.text import COMPUTED, LATER, is_known
from dunnage.kinds.terraform.pack.shell.walk import Shell
from dunnage.kinds.terraform.run.root import parse_structure

_CHARTS = (("resource", "helm_release"), ("data", "helm_template"))
_DATA = (("data", "http"), ("data", "external"))
_HEADER_NAME = re.compile(r"""response_headers\s*(?:\[\s*"|,\s*"|\.)([\w-]+)""")


@dataclass(frozen=True)
class Code:
    """A root module or a Terragrunt unit, with all that decides what it requests."""

    graph: ModuleGraph
    files: CodeFiles
    values: Sequence[Mapping[str, Any]]
    """Of the root module's variables, for each choice of variable files that a deploy has. They
    may hold references and Zarf's tokens."""
    platforms: Sequence[str]
    env: Mapping[str, Any] = field(default_factory=dict)
    tools: Collection[str] = ()
    commands: Sequence[tuple[Sequence[str], Location, bool]] = ()
    """What Terragrunt's hooks and `run_cmd` start, and whether it reads the output."""


@dataclass
class Finder:
    code: Code
    secrets: set[str] = field(default_factory=set)
    """The values of the sensitive variables that it meets are added to it."""
    fill: Callable[[str], str] = str
    """Gives references and tokens the values that they usually have."""
    read: Callable[[FileNeed], str] = lambda _: LATER
    """Gives the text of a download that the code reads, such as the name of the newest version."""
    found: list[Need | Problem] = field(default_factory=list)

    def find(self) -> list[Need | Problem]:
        code = self.code
        for given in code.values:
            self._find_with({name: before_deploy(each, self.fill) for name, each in given.items()})
        for command, place, is_read in code.commands:
            self._follow(command, {}, ".", code.files, place.file, place, is_read=is_read)
        return list(dict.fromkeys(self.found))

    def _find_with(self, given: dict[str, Any]) -> None:
        code = self.code
        top = code.graph.nodes[0]
        for name, declared in top.module.variables.items():
            if isinstance(given.get(name), str):
                given[name] = _from_text(given[name], declared)
        root = InstanceScope(
            Evaluation(code.graph, code.files, self.fill, self._response, self.secrets), top, given
        )
        self._visit(root, [node.key for node in code.graph.nodes if any(_requesting(node.module))])
        logins = registry_logins(root)
        for at, need in enumerate(self.found):
            if isinstance(need, ChartNeed) and need.address.startswith("oci://"):
                self.found[at] = replace(need, login=need.login or logins.get(need.host))

    def _visit(self, scope: InstanceScope, wanted: Sequence[str]) -> None:
        """`wanted` has the keys of the modules that have such blocks at all."""
        node = scope.node
        for file, block, is_check in _requesting(node.module):
            for names in scope.instances(_declared(file, block)):
                self._block(scope, file, block, names, is_check=is_check)
        for name in node.module.declared("module"):
            key = f"{node.key}.{name}".lstrip(".")
            if any(f"{each}.".startswith(f"{key}.") for each in wanted):
                for called in scope.called(name):
                    self._visit(called, wanted)

    def _block(
        self, scope: InstanceScope, file: SourceFile, block: Block, names: Names, *, is_check: bool
    ) -> None:
        kind = (block.type, *block.labels[:1])
        owner = scope.prefix + ".".join((block.type, *block.labels)).removeprefix("resource.")
        if kind in _CHARTS:
            self.found += charts_of(block, scope, names, owner, _line(file, block))
        elif kind == ("data", "http"):
            need = self._http(block, scope, names, owner, _line(file, block))
            self.found.append(replace(need, is_live=is_check))
        commands = [block] if kind == ("data", "external") else _local_commands(block)
        if commands and "triggers" in block.attributes:
            triggers = scope.value(block.attributes["triggers"], names)
            names = {**names, "self": {"triggers": triggers, values.UNKNOWN: values.UNKNOWN}}
        elif commands and kind == ("resource", "terraform_data"):
            own = {k: scope.value(v, names) for k, v in block.attributes.items()}
            names = {**names, "self": {**own, "output": own.get("input"), "id": values.UNKNOWN}}
        for each in commands:
            given = {name: scope.value(v, names) for name, v in each.attributes.items()}
            listed = given.get("program", given.get("interpreter")) or ["sh", "-c"]
            words = [*map(text_of, listed)] if isinstance(listed, list) else ["sh", "-c"]
            words += [text_of(given["command"])] if "command" in given else []
            env = given["environment"] if isinstance(given.get("environment"), dict) else {}
            folder = text_of(given.get("working_dir")) or "."
            self._follow(
                words, env, folder, scope.files, owner, _line(file, each), is_read=each is block
            )

    def _follow(
        self,
        command: Sequence[str],
        env: Mapping[str, Any],
        folder: str,
        files: CodeFiles,
        owner: str,
        place: Location,
        *,
        is_read: bool,
    ) -> None:
        given = {name: before_deploy(each, self.fill) for name, each in self.code.env.items()}
        texts = {name: text_of(each) for name, each in {**given, **env}.items()}
        for platform in self.code.platforms:
            reader = CommandReader(owner, self.found, self.read)
            shell = Shell(files, platform, self.code.tools, reader.on_start)
            shell.follow(command, texts, files.locate(folder) or files.root, place, is_read=is_read)

    def _http(
        self, block: Block, scope: InstanceScope, names: Names, owner: str, place: Location
    ) -> FileNeed:
        given = {name: scope.value(each, names) for name, each in block.attributes.items()}
        sent = given.get("request_headers") or {}
        sent = {k: text_of(v) for k, v in sent.items()} if isinstance(sent, dict) else {GAP: GAP}
        logs_in = any(is_credential(name) or not is_known(text) for name, text in sent.items())
        return FileNeed(
            address=text_of(given.get("url")),
            owner=owner,
            location=place,
            own_authority="ca_cert_pem" if text_of(given.get("ca_cert_pem")) else "",
            headers=() if logs_in else tuple(sorted(sent.items())),
            is_for_provider=True,
            kept_headers=self._header_names,
            is_probe=_reads_only_status(scope.node.module, block),
            sends_credentials=logs_in or bool(text_of(given.get("client_cert_pem"))),
            sends_body=bool(text_of(given.get("request_body")))
            or text_of(given.get("method")) not in ("", "GET", "HEAD"),
        )

    def _response(self, scope: InstanceScope, name: str) -> Any:
        """The value of `data.http.NAME`, since its answer may say what else to download."""
        for file, block, is_check in _requesting(scope.node.module):
            if (block.type, *block.labels) == ("data", "http", name) and not is_check:
                answers = {}
                for number, names in enumerate(scope.instances(_declared(file, block))):
                    owner = f"{scope.prefix}data.http.{name}"
                    body = self.read(self._http(block, scope, names, owner, _line(file, block)))
                    rest = values.Unknown(reason=LATER if body == LATER else COMPUTED)
                    known: dict[Any, Any] = {}
                    if is_known(body):
                        known = dict.fromkeys(("body", "response_body"), body)
                    answers[names["each"]["key"] if "each" in names else number] = {
                        **known,
                        rest: rest,
                    }
                if "for_each" in block.attributes:
                    return answers
                return list(answers.values()) if "count" in block.attributes else answers[0]
        return values.UNKNOWN

    @cached_property
    def _header_names(self) -> frozenset[str]:
        texts = (file.text for node in self.code.graph.nodes for file in node.module.files)
        return frozenset(name.lower() for text in texts for name in _HEADER_NAME.findall(text))


def _reads_only_status(module: Module, block: Block) -> bool:
    """Whether a `data "http"` is a health check. A bundled answer would always pass it."""
    use = re.compile(rf"\bdata\.http\.{re.escape(block.labels[-1])}(?![\w-])(?:\[.*?\])?\.?(\w*)")
    read = {name for file in module.files for name in use.findall(file.text)}
    written = (each for inner in block.walk() for each in inner.attributes.values())
    paths = (each.traversal() for expression in written for each in expression.walk())
    read.update(path[1] for path in paths if path[:1] == ("self",) and path[1:])
    return read - {"url"} == {"status_code"}


def _from_text(text: str, declared: Declaration) -> Any:
    """The value of a variable that is given as text, as in `TF_VAR_name`."""
    written = declared.settings.get("type")
    is_structure = written and written.expression.kind == "call"
    return values.attempt(parse_structure, text) if is_structure else text


def _requesting(module: Module) -> Iterator[tuple[SourceFile, Block, bool]]:
    """The blocks that may download, with overrides merged, and whether each is in a `check`."""
    merged: dict[tuple[str, ...], tuple[SourceFile, Block]] = {}
    for file, block in (*module.blocks("resource"), *module.blocks("data")):
        first, earlier = merged.get(key := (block.type, *block.labels), (file, block))
        kept = [each for each in earlier.blocks if not block.nested(each.type)]
        attributes = earlier.attributes | block.attributes
        merged[key] = first, replace(earlier, attributes=attributes, blocks=kept + block.blocks)
    for key, (file, block) in merged.items():
        if key[:2] in (*_CHARTS, *_DATA) or _local_commands(block):
            yield file, block, False
    for file, block in module.blocks("check", "data"):
        if block.labels[:1] == ("http",):
            yield file, block, True
    yield from (
        (f, block, False) for f, block in module.blocks("removed") if _local_commands(block)
    )


def _declared(file: SourceFile, block: Block) -> Declaration:
    settings = {name: Argument(file, each) for name, each in block.attributes.items()}
    return Declaration(file, block.start, settings)


def _local_commands(block: Block) -> list[Block]:
    return [each for each in block.nested("provisioner") if each.labels == ("local-exec",)]


def _line(file: SourceFile, block: Block) -> Location:
    """Without the line's text, which may hold a token."""
    return Location(file.shown, file.locate(block.start).line)
