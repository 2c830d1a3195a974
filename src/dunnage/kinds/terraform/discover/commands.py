"""The programs that commands and scripts start, as far as their text tells."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dunnage.disk import is_file, real
from dunnage.errors import Location
from dunnage.hcl.ast import Block
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terraform.pack.module_graph import ModuleInstance
from dunnage.kinds.terraform.pack.patterns import PatternScope

_EVERYWHERE = """
    alias awk base64 basename bash break cat cd chmod chown cmp continue cp cut date declare df diff
    dirname done du echo egrep esac eval exit export expr false fi find fold for function getopts
    grep gunzip gzip head hostname id kill let ln local ls mapfile md5sum mkdir mktemp mv od paste
    popd printenv printf pushd pwd read readarray readlink readonly realpath return rm rmdir sed seq
    set sh sha1sum sha256sum shift shopt sleep sort source stat tail tar tee test touch tr trap true
    type typeset ulimit umask uname uniq unset wait wc which whoami yes case select hash
    terraform tofu terragrunt
"""
_LEAD_IN = r"(?:if|then|else|elif|while|until|do|time|exec|env|sudo|nohup|xargs|timeout|command)\s"
_FIRST_WORD = re.compile(
    rf"(?:\s|[!{{]\s|{_LEAD_IN}|-\S+|\d+[smh]?\s|\w+\+?=\S*)*+([A-Za-z][\w.+-]*)(?=\s|$)"
)
_HEREDOC = re.compile(r"(?ms)(?<!<)<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1\s*$")
_NO_COMMANDS = re.compile(r"(?s)\(\(.*?\)\)|\[\[.*?\]\]|\$\{[^}\n]*\}|(?<==)\([^)]*\)|\d?>&\S")
_CASE_PATTERN = re.compile(r"(\bin|;;)(\s+)[^\n()]*\)")
_FUNCTION = re.compile(r"(?m)^\s*(?:function\s+([\w-]+)|([\w-]+)\s*\(\))")
_STARTED = re.compile(r"""\b(?:subprocess\.\w+|os\.system)\(\s*\[?\s*f?["']([A-Za-z][\w.+-]*)""")
_INTERPRETER = re.compile(r"#!\s*\S*?([\w.-]+)(?:(?<=env)(?:\s+-\S+)*\s+([\w.-]+))?(?:\s|$)")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_LARGEST_SCRIPT = 1 << 20


class StartedPrograms:
    def __init__(self, show: Callable[[Path], str]) -> None:
        self._show = show
        self._found: dict[str, Location] = {}
        self._functions: set[str] = set()
        self._scripts: set[Path] = set()

    @property
    def found(self) -> dict[str, Location]:
        """The programs found, except those that every machine has."""
        known = {*_EVERYWHERE.split(), *self._functions}
        return {name: place for name, place in self._found.items() if name not in known}

    def add_modules(self, root: Path, nodes: Iterable[ModuleInstance]) -> None:
        for node in nodes:
            for file in node.module.files:
                for block in file.body.walk():
                    place = Location(file.shown, file.locate(block.start).line)
                    self._add_block(block, node.scope, place, root)

    def add_command(self, command: Sequence[str], place: Location, bases: Sequence[Path]) -> None:
        """A program and its arguments, which no shell reads."""
        program = command[0].rpartition("/")[2] if command else ""
        if command and re.fullmatch(r"(/usr)?(/local)?(/bin/)?[A-Za-z][\w.+-]*", command[0]):
            self._found.setdefault(program, place)
        if program in _SHELLS and len(command) > 2 and re.fullmatch(r"-\w*c", command[-2]):
            self._add_shell(command[-1], lambda _: place, bases)
        for word in command:
            self._add_script(word, bases)

    def _add_block(self, block: Block, scope: PatternScope, place: Location, root: Path) -> None:
        if (block.type, *block.labels[:1]) not in (
            ("provisioner", "local-exec"),
            ("data", "external"),
        ):
            return
        given = block.attributes
        listed = given.get("program") or given.get("interpreter")
        command = [scope.text(part) for part in listed.parts] if listed else ["sh", "-c"]
        command += [scope.text(given["command"])] if "command" in given else []
        folder = scope.text(given["working_dir"]) if "working_dir" in given else "."
        self.add_command(command, place, [root, root / folder.replace(GAP, "")])

    def _add_shell(
        self, text: str, locate: Callable[[int], Location], bases: Sequence[Path]
    ) -> None:
        self._functions.update(one or other for one, other in _FUNCTION.findall(text))
        for number, name in _commands_in(text):
            self._found.setdefault(name, locate(number))
        for _, line in command_paths.code_lines(text):
            for word in command_paths.path_words(line):
                self._add_script(word.removeprefix(f"{GAP}/"), bases)

    def _add_script(self, word: str, bases: Sequence[Path]) -> None:
        path = next((real(base / word) for base in bases if is_file(base / word)), None)
        if path is None or path in self._scripts or word.startswith(("/bin/", "/usr/")):
            return
        self._scripts.add(path)
        try:
            with path.open("rb") as stream:
                text = stream.read(_LARGEST_SCRIPT).decode(errors="replace").replace("\r", "")
        except OSError:
            return  # `lint` says what is wrong
        shown, first = self._show(path), _INTERPRETER.match(text)
        interpreter = (first[2] or first[1]) if first else ""
        if interpreter:
            self._found.setdefault(interpreter, Location(shown, 1))
        if interpreter in _SHELLS or path.suffix in (".sh", ".bash"):
            self._add_shell(text, lambda line: Location(shown, line), [path.parent, *bases])
        elif interpreter.startswith("python") or path.suffix == ".py":
            for found in _STARTED.finditer(text):
                line = text.count("\n", 0, found.start()) + 1
                self._found.setdefault(found[1], Location(shown, line))


def _commands_in(script: str) -> Iterator[tuple[int, str]]:
    def blank(found: re.Match[str], kept: str = "_") -> str:
        return kept + "\v" * (found[0].count("\n") + found[0].count("\v"))

    code = _HEREDOC.sub(lambda found: blank(found, found[2]), script)
    code = _NO_COMMANDS.sub(blank, _without_texts(code))
    code = _CASE_PATTERN.sub(r"\1\2;", code)
    number = 1
    # What follows a closing bracket goes on with the command that the bracket stood in.
    for piece in re.split(r"(?<=[;|&(\n])", code.replace(")", ";_")):
        if found := _FIRST_WORD.match(piece.rstrip(";|&(")):
            yield number, found[1]
        number += piece.count("\n") + piece.count("\v")


def _without_texts(script: str) -> str:
    """Comments and quoted text go, and `$(…)` in them stays. A line end in them becomes `\\v`."""
    kept, inside = list[str](), [""]
    for found in re.finditer(r"(?s)\\.|\$\(|.", script):
        piece, within = found[0], inside[-1]
        if within == "#" and piece == "\n":
            inside.pop()
        elif within in ("'", "#") or (within == '"' and piece not in ("$(", "`")):
            if piece[-1] == within == "'" or piece == within == '"':
                inside.pop()
            piece = "\v" * piece.count("\n")
        elif piece in ("'", '"') or (piece == "#" and not "".join(kept[-1:]).strip()):
            inside.append(piece)
            piece = "_"
        elif (piece, within) in ((")", "("), ("`", "`")):
            inside.pop()
            piece = ")"
        elif piece in ("$(", "(", "`"):
            inside.append(piece[-1])
            piece = "$(" if piece == "`" else piece
        elif piece == "\\\n":
            piece = "\v"
        kept.append(piece)
    return "".join(kept)
