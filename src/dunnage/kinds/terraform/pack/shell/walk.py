"""Following a script for one platform, with the values that can be known before the deploy.

Where a condition is unknown, both branches are followed, and what they disagree on is unknown.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from dunnage.errors import Location
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.shell import syntax, text
from dunnage.kinds.terraform.pack.shell.conditions import holds
from dunnage.kinds.terraform.pack.shell.files import HERE, CodeFile, CodeFiles
from dunnage.kinds.terraform.pack.shell.syntax import Commands, Expansion, Word, parse_script
from dunnage.kinds.terraform.pack.shell.text import UNSET, is_known, unknown_from

_SHELL = re.compile(r"(ba|da|z|k|a)?sh")
_OTHER_LANGUAGE = re.compile(r"python[\d.]*|ruby|perl|node|pwsh|powershell")
_WRAPPERS = ("sudo", "env", "exec", "command", "time", "nohup", "timeout", "nice")
_DECLARING = ("export", "local", "readonly", "declare", "typeset")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_MOST_STEPS, _DEEPEST, _LONGEST = 20_000, 20, 1 << 20


@dataclass(frozen=True)
class Started:
    """A program that the script starts."""

    words: Sequence[str]
    location: Location
    is_polled: bool = False
    """It is the condition of a loop."""
    output: str | None = None
    """The file that its standard output goes to."""
    is_read: bool = False
    """The script, or the engine that started it, reads its standard output."""
    source: CodeFile | None = None
    """Its code, if it is in another language."""


class Result(NamedTuple):
    succeeded: bool | None = None
    printed: str = ""


@dataclass
class _State:
    variables: dict[str, str]
    folder: Path
    place: Location
    """The script's file. With a line, the text is a command, and all of it counts as there."""
    functions: dict[str, tuple[Commands, Location]] = field(default_factory=dict)
    arguments: Sequence[str] = ("sh",)
    unset: str = UNSET
    ended: str = ""
    """`exit` or `return`."""
    is_polled: bool = False
    output: str | None = None
    is_read: bool = False
    depth: int = 0

    def copy(self) -> _State:
        return replace(self, variables=dict(self.variables))

    def captured(self) -> _State:
        """A subshell whose output is read, as in a pipe or in `$(...)`."""
        return replace(self.copy(), output=None, is_read=True)


@dataclass
class Shell:
    files: CodeFiles
    platform: str
    tools: Collection[str]
    """The programs that the package puts on PATH."""
    on_start: Callable[[Started], str | None]
    """Is told of each program, and returns what that would print, if it knows."""
    _steps: int = 0

    def follow(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        folder: Path,
        place: Location,
        *,
        is_read: bool,
    ) -> None:
        variables = text.machine_variables(self.platform) | dict(env)
        state = _State(variables, folder, place, is_read=is_read)
        with suppress(RecursionError):
            self._start(Started(command, place, is_read=is_read), state, "")

    def _run(self, commands: Commands, state: _State) -> Result:
        result, printed = Result(), ""
        for command in commands:
            if not state.ended:
                result = self._one(command, state)
                printed += result.printed
        return Result(result.succeeded, printed if len(printed) < _LONGEST else GAP)

    def _one(self, command: syntax.Command, state: _State, given: str = GAP) -> Result:
        self._steps += 1
        match command:
            case _ if self._steps > _MOST_STEPS:
                pass
            case syntax.Simple():
                return self._simple(command, state, given)
            case syntax.Pipeline(commands, negated):
                for each in commands[:-1]:
                    given = self._one(each, state.captured(), given).printed
                ok, printed = self._one(commands[-1], state, given)
                return Result(ok if ok is None else ok != negated, printed)
            case syntax.Choice(condition, then, otherwise):
                ok, printed = self._run(condition, state)
                branches = [then, otherwise] if ok is None else [then if ok else otherwise]
                result = self._either(branches, state)
                return Result(result.succeeded if branches[0] else ok, printed + result.printed)
            case syntax.While(condition, body):
                self._run(condition, polling := replace(state, is_polled=True))
                state.unset = polling.unset
                self._either([body, ()], state)
            case syntax.For(name, items, body):
                for item in self._fields(items, state):
                    state.variables[name] = item
                    self._run(body, state)
            case syntax.Case():
                return self._either(self._arms(command, state), state)
            case syntax.Group(body, _, name) if name:
                state.functions[name] = body, state.place
                return Result(succeeded=True)
            case syntax.Group(body, is_subshell, _, output):
                with self._redirected(output, state):
                    result = self._run(body, state.copy() if is_subshell else state)
                return result if output is None else Result(result.succeeded)
        return Result(printed=GAP)

    @contextmanager
    def _redirected(self, output: Word | None, state: _State) -> Iterator[None]:
        """Send there what is printed meanwhile, also by a function or by another script."""
        before = state.output, state.is_read
        if output is not None:
            state.output, state.is_read = self._text(output, state), False
        yield
        state.output, state.is_read = before

    def _either(self, branches: Sequence[Commands], state: _State) -> Result:
        """Follow each branch, and keep what those that go on agree about."""
        outcomes = [(self._run(each, own := state.copy()), own) for each in branches]
        results, states = zip(
            *([each for each in outcomes if not each[1].ended] or outcomes), strict=True
        )
        vars(state).update(vars(states[0]))
        for name in {name for each in states for name in each.variables}:
            state.variables[name] = _agreed(each.variables.get(name, UNSET) for each in states)
        verdicts = {each.succeeded for each in results}
        printed = _agreed(result.printed for result, own in outcomes if own.ended != "exit")
        return Result(verdicts.pop() if len(verdicts) == 1 else None, printed)

    def _arms(self, case: syntax.Case, state: _State) -> list[Commands]:
        if not is_known(subject := self._text(case.subject, state)):
            return [*(body for _, body in case.arms), ()]
        for patterns, body in case.arms:
            if any(fnmatchcase(subject, self._text(each, state)) for each in patterns):
                return [body]
        return [()]

    def _simple(self, command: syntax.Simple, state: _State, given: str) -> Result:
        words, assigned = list(command.words), dict[str, str]()
        if words[:1] and words[0] in [(each,) for each in _DECLARING]:
            words = [each for each in words if _assigns(each)]
        while words and _assigns(words[0]):
            if found := _ASSIGNMENT.fullmatch(self._text(words.pop(0), state)):
                assigned[found[1]] = (self._value(found[1], state) if found[2] else "") + found[3]
                if all(map(_assigns, words)):
                    state.variables |= assigned
        if not words:
            return Result()
        fields = (
            [self._text(w, state) for w in words]
            if words[0] == ("[[",)
            else self._fields(words, state)
        )
        place = Location(state.place.file, state.place.line or command.line)
        given = self._text(command.given, state) if command.given else given
        with self._redirected(command.output, state):
            started = Started(fields, place, state.is_polled, state.output, state.is_read)
            own = replace(state, variables=state.variables | assigned) if assigned else state
            result = self._start(started, own, given)
        return result if command.output is None else Result(result.succeeded)

    def _start(self, started: Started, state: _State, given: str) -> Result:
        words = list(started.words)
        if not words or state.depth > _DEEPEST:
            return Result(printed=GAP)
        if words[0] in state.functions:
            return self._call(*state.functions[words[0]], [state.arguments[0], *words[1:]], state)
        if (result := self._builtin(words, state)) is not None:
            return result
        name = posixpath.basename(words[0])
        if name in _WRAPPERS or _ASSIGNMENT.fullmatch(words[0]):
            if found := _ASSIGNMENT.fullmatch(words[0]):
                state = replace(state, variables=state.variables | {found[1]: found[3]})
            rest = words[1:]
            while rest and re.fullmatch(r"-\S*|\d+[smh]?", rest[0]):
                del rest[0]
            return self._start(replace(started, words=rest), state, given)
        if _SHELL.fullmatch(name) or name == "eval":
            return self._shell(words, started, state, given)
        script = self._read(words[0], state) if "/" in words[0] else None
        if script and _is_shell(script):
            return self._script(script.text, Location(script.shown), words, state)
        if _OTHER_LANGUAGE.fullmatch(name):
            named = next(filter(None, (self._read(each, state) for each in words[1:])), None)
            script = named or CodeFile("", " ".join(words[1:]))
        printed = self.on_start(replace(started, words=[name, *words[1:]], source=script))
        printed = printed or text.output_of([name, *words[1:]], given, self.platform)
        return Result(printed=unknown_from(given, *words) if printed is None else printed)

    def _builtin(self, words: list[str], state: _State) -> Result | None:
        def exists(path: str) -> bool:
            return self.files.has(self.files.locate(path, state.folder))

        match words:
            case ["[" | "[[" | "test", *_]:
                return Result(holds(words[1:-1] if words[0] == "[" else words[1:], exists))
            case ["true" | "false" | ":", *_]:
                return Result(words[0] != "false")
            case ["command", "-v", name] | ["which" | "type" | "hash", *_, name]:
                return Result(True, name) if name in self.tools else Result(printed=GAP)
            case ["exit" | "return", *_]:
                state.ended = words[0]
            case ["shift", *_]:
                count = int(words[1]) if words[1:] and words[1].isdecimal() else 1
                state.arguments = [state.arguments[0], *state.arguments[1 + count :]]
            case ["read" | "getopts" | "mapfile", *names]:
                state.variables.update(dict.fromkeys([*names, "OPTARG"], GAP))
            case ["cd" | "pushd", *_, path]:
                state.folder = self.files.locate(path, state.folder) or state.folder
                return Result(succeeded=True)
            case ["pwd", *_]:
                return Result(True, f"{HERE}{state.folder}")
            case ["realpath" | "readlink", *_, path] if found := self.files.locate(
                path, state.folder
            ):
                return Result(True, f"{HERE}{found}")
            case ["cat", path] if file := self._read(path, state):
                return Result(True, file.text)
            case ["." | "source", path, *_] if file := self._read(path, state):
                return self._call(
                    parse_script(file.text), Location(file.shown), state.arguments, state
                )
            case ["." | "source", *_]:
                state.unset = GAP
            case _:
                return None
        return Result()

    def _shell(self, words: list[str], started: Started, state: _State, given: str) -> Result:
        """`eval`, or a shell with `-c`, with a script's name, or with a script as its input."""
        if words[0] == "eval":
            state.unset = state.unset if is_known(*words) else GAP
            return self._call(
                parse_script(" ".join(words[1:])), started.location, state.arguments, state
            )
        rest, flags = words[1:], ""
        while rest and rest[0].startswith("-"):
            flag = rest.pop(0)
            flags += "" if flag.startswith("--") else flag
            rest = rest[flag.endswith("o") :]  # as in `-o pipefail`
        if "c" in flags and rest:
            return self._script(rest[0], started.location, rest[1:] or words[:1], state)
        if "s" in flags or not rest:
            return self._script(given, started.location, [words[0], *rest], state)
        if file := self._read(rest[0], state):
            return self._script(file.text, Location(file.shown), rest, state)
        return Result(printed=GAP)

    def _script(
        self, code: str, place: Location, arguments: Sequence[str], state: _State
    ) -> Result:
        own = replace(state.copy(), functions={}, place=place, arguments=arguments)
        own.depth += 1
        return Result(printed=self._run(parse_script(code), own).printed)

    def _call(
        self, body: Commands, place: Location, arguments: Sequence[str], state: _State
    ) -> Result:
        """Follow code that shares the caller's variables."""
        own = replace(state, place=place, arguments=arguments, depth=state.depth + 1)
        result = self._run(body, own)
        state.variables, state.folder, state.unset = own.variables, own.folder, own.unset
        state.ended = own.ended if own.ended == "exit" else ""
        return result

    def _read(self, path: str, state: _State) -> CodeFile | None:
        return self.files.read(self.files.locate(path, state.folder))

    def _fields(self, words: Iterable[Word], state: _State) -> list[str]:
        fields: list[str] = []
        for word in words:
            expansions = [part for part in word if isinstance(part, Expansion)]
            if [each.name for each in expansions] == ["@"] and not any(
                p for p in word if isinstance(p, str)
            ):
                fields += state.arguments[1:]
            elif len(word) == len(expansions) == 1 and not expansions[0].quoted:
                fields += self._text(word, state).split()
            else:
                fields.append(self._text(word, state))
        return fields

    def _text(self, word: Word, state: _State) -> str:
        found = "".join(p if isinstance(p, str) else self._expand(p, state) for p in word)
        return found if len(found) < _LONGEST else GAP

    def _expand(self, part: Expansion, state: _State) -> str:
        if not part.name:
            printed = self._run(part.commands, state.captured()).printed
            return GAP if part.operator else printed.rstrip("\n")
        value, operator = self._value(part.name, state), part.operator.removeprefix(":")
        is_absent = value == UNSET or (not value and operator != part.operator)
        if operator in ("-", "=") and is_absent:
            value = self._text(part.argument, state)
            state.variables |= {part.name: value} if operator == "=" else {}
        if operator == "+":
            return "" if is_absent else self._text(part.argument, state) if is_known(value) else GAP
        if operator in ("", "-", "=", "?"):
            return value
        return text.edited(value, operator, self._text(part.argument, state))

    def _value(self, name: str, state: _State) -> str:
        if name.isdecimal():
            return dict(enumerate(state.arguments)).get(int(name[:9]), UNSET)
        own = {
            **dict.fromkeys("@*", " ".join(state.arguments[1:])),
            **dict.fromkeys([*"?$!-", "HOME", "PATH", "RANDOM"], GAP),
            "#": str(len(state.arguments) - 1),
            "BASH_SOURCE": state.arguments[0],
            "PWD": f"{HERE}{state.folder}",
        }
        return state.variables.get(name, own.get(name, state.unset))


def _assigns(word: Word) -> bool:
    return isinstance(word[0], str) and bool(_ASSIGNMENT.match(word[0]))


def _agreed(texts: Iterable[str]) -> str:
    different = set(texts) or {""}
    return different.pop() if len(different) == 1 else unknown_from(*different)


def _is_shell(script: CodeFile) -> bool:
    first = script.text.partition("\n")[0]
    return not first.startswith("#!") or any(map(_SHELL.fullmatch, re.split(r"[/\s]", first)))
