"""The files that code names, the scripts that it runs, and what those name and run in turn."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dunnage.disk import is_file, real, real_parent
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.module import SourceFile
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terraform.pack.module_graph import ModuleInstance
from dunnage.kinds.terraform.pack.patterns import PatternScope
from dunnage.sources.credential_files import STATE, state_by_name
from dunnage.sources.ignore_file import GIT_IGNORED

_PROSE = ("description", "error_message")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".ps1", ".rb", ".pl", ".tpl", ".tftpl", ".tmpl")
_READERS = (
    *("file", "templatefile", "fileexists", "filebase64", "filebase64sha256", "filebase64sha512"),
    *("filemd5", "filesha1", "filesha256", "filesha512"),
)
# What a run writes may be lying there from an earlier one, and is often a secret.
_OUTPUTS = {
    ("resource", "local_file"): "filename",
    ("resource", "local_sensitive_file"): "filename",
    ("resource", "archive_file"): "output_path",
    ("data", "archive_file"): "output_path",
}
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class FileReference:
    base: Path
    path: str
    """As written, from `base`, since each directory on the way has to be in the package too."""
    location: Location


@dataclass(frozen=True)
class _Place:
    """Where some text stands, and what it may be relative to."""

    node: ModuleInstance
    location: Location
    bases: tuple[Path, ...]
    runs: bool = False


class FileReferences:
    def __init__(self, root: Path, nodes: Iterable[ModuleInstance]) -> None:
        self.read: dict[Path, FileReference] = {}
        self.written: dict[Path, FileReference] = {}
        self.beyond_package: dict[Path, FileReference] = {}
        """What downloaded code names outside its own package. It is never taken unasked."""
        self.warnings: list[Problem] = []
        self._root = root
        self._scripts: set[tuple[Path, bool]] = set()
        for node in nodes:
            for file in node.module.files:
                for top in file.body.blocks:
                    for block in top.walk() if top.type != "terraform" else ():
                        self._block(node, file, block)
        for path in self.written:
            self.read.pop(path, None)
        self.warnings = list(dict.fromkeys(self.warnings))

    def _block(self, node: ModuleInstance, file: SourceFile, block: Block) -> None:
        kind = (block.type, block.labels[0] if block.labels else "")
        runs = kind in (("provisioner", "local-exec"), ("data", "external"))
        bases = [self._root]
        if runs and "working_dir" in block.attributes:
            folder = node.scope.text(block.attributes["working_dir"])
            bases += [real(self._root / each) for each in self._existing(self._root, folder)]
        for name, expression in block.attributes.items():
            if name in _PROSE or (block.type, name) == ("module", "source"):
                continue
            if block.type == "variable" and expression.kind not in ("tuple", "object"):
                continue  # a plain default counts where it is used, unless a value replaces it
            if not (parts := [p for p in expression.walk() if _may_be_text(p)]):
                continue
            here = _Place(node, file.locate(expression.start), tuple(bases), runs)
            if name == _OUTPUTS.get(kind):
                self._output(node.scope.text(expression), here)
                continue
            for scope in (node.scope, node.open_scope):
                for part in parts:
                    self._expression(part, scope, here)
                if name == "source_dir":
                    self._word(scope.text(expression), here, whole=True)

    def _expression(self, expression: Expression, scope: PatternScope, here: _Place) -> None:
        function = expression.value if expression.kind == "call" else None
        if function == "fileset" and len(expression.parts) == 2:
            pattern = "/".join(map(scope.text, expression.parts))
            if not pattern.startswith((GAP, "/")):
                for path in command_paths.fileset_matches(self._root, pattern):
                    if (self._root / path).is_file():
                        self._found(self._root, path, here)
        elif function in _READERS and expression.parts:
            self._check_read(scope.text(expression.parts[0]), here)
        text = scope.text(expression)
        if "." not in text and "/" not in text:
            return
        for word in (
            text,
            *(
                w
                for _, line in command_paths.code_lines(text)
                for w in command_paths.path_words(line)
            ),
        ):
            if command_paths.could_be_path(word) and not word.startswith(GAP):
                self._word(word, here)

    def _check_read(self, path: str, here: _Place) -> None:
        if (
            GAP in path
            or not command_paths.could_be_path(f"{path}/")
            or here.node.module.origin.package
        ):
            return
        target = real_parent(self._root / path)
        origin = here.node.module.origin
        if is_file(target):
            self._found(self._root, path, here)  # its name may have neither a dot nor a slash
            reason = origin.exclusions.reason(target)
            is_supplied = origin.content_of(target) or target in origin.generated
            if not is_supplied and reason != GIT_IGNORED:  # that one is an error
                summary = f"the code reads {origin.show(target)}, which is not packed: {reason}"
                remedy = "Pass its content as an input, or stop excluding it."
                self._warn(summary, remedy, here.location)

    def _output(self, path: str, here: _Place) -> None:
        if command_paths.could_be_path(f"{path}/") and GAP not in path:
            self.written[real_parent(self._root / path)] = FileReference(
                self._root, path, here.location
            )

    def _existing(self, base: Path, word: str) -> list[str]:
        return command_paths.matches(base, word) if word and not word.startswith((GAP, "/")) else []

    def _word(self, word: str, here: _Place, *, whole: bool = False) -> list[Path]:
        """Take what `word` names from any of its bases, and return the directories among that."""
        if word.startswith("../") and state_by_name(word.rpartition("/")[2]) == STATE:
            remedy = (
                "Pass the other root module's outputs as `inputs`, or give both a remote backend."
            )
            summary = f"{word.replace(GAP, '*')} is state, which is never packed"
            self._warn(summary, remedy, here.location)
        folders = []
        stem, _, name = word.rstrip("/").rpartition("/")
        for base in here.bases:
            # `../${var.x}` could be anything at all.
            if not name.strip(GAP + "*") and self._is_above(base / stem, here):
                continue
            for path in self._existing(base, word):
                if (base / path).is_dir():
                    folders.append(real(base / path))
                if whole or not self._is_above(base / path, here):
                    self._found(base, path, here)
        return folders

    def _is_above(self, path: Path, here: _Place) -> bool:
        """Code names the directories above itself to start paths from, not to have all in them."""
        if GAP in str(path):
            return True
        target = real(path)
        return any(each.is_relative_to(target) for each in (here.node.module.folder, *here.bases))

    def _found(self, base: Path, path: str, here: _Place) -> None:
        target, origin = real_parent(base / path), here.node.module.origin
        found = self.read if origin.holds(target) else self.beyond_package
        found.setdefault(target, FileReference(base, path, here.location))
        if (content := origin.content_of(target)) and (target, here.runs) not in self._scripts:
            self._scripts.add((target, here.runs))
            self._script(target, content, here)

    def _script(self, target: Path, content: Path, caller: _Place) -> None:
        try:
            with content.open("rb") as stream:
                data = stream.read(_LARGEST_SCRIPT)
        except OSError:
            return  # copying it says what is wrong
        if b"\0" in data or not (data.startswith(b"#!") or target.suffix in _SCRIPT_SUFFIXES):
            return
        shown = caller.node.module.origin.show(content)
        # A variable may hold any directory that the script has named, and so may `cd` lead to one.
        bases = dict.fromkeys((target.parent, *caller.bases))
        for number, line in command_paths.code_lines(data.decode(errors="replace")):
            here = replace(caller, location=Location(shown, number), bases=tuple(bases))
            for word in command_paths.path_words(line):
                folders = self._word(word.removeprefix(f"{GAP}/"), here)
                if folders and ("=" in line or "cd " in line):
                    bases[folders[0]] = None

    def _warn(self, summary: str, remedy: str, location: Location) -> None:
        self.warnings.append(Problem(summary, "", remedy, location, "warning"))


def _may_be_text(expression: Expression) -> bool:
    if expression.kind == "attribute":
        return expression.parts[0][:2] in (("name", "var"), ("name", "local"))
    return expression.kind in ("template", "call")
