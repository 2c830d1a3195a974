"""A parser for the POSIX shell and the common parts of Bash. It skips what it does not know."""

from __future__ import annotations

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Expansion:
    """`$NAME`, `${NAME:-word}` and the like, or with no name, `$(commands)`."""

    name: str = ""
    operator: str = ""
    argument: Word = ()
    commands: Commands = ()
    quoted: bool = False


Word = tuple[str | Expansion, ...]


@dataclass(frozen=True)
class Simple:
    words: tuple[Word, ...]
    line: int
    output: Word | None = None
    """Where its standard output is redirected."""
    given: Word | None = None
    """Its here-string."""


@dataclass(frozen=True)
class Pipeline:
    commands: Commands
    negated: bool = False


@dataclass(frozen=True)
class Choice:
    """An `if`. Also `a && b` and `a || b`, each of which has one empty branch."""

    condition: Commands
    then: Commands
    otherwise: Commands


@dataclass(frozen=True)
class While:
    condition: Commands
    body: Commands


@dataclass(frozen=True)
class For:
    name: str
    items: tuple[Word, ...]
    body: Commands


@dataclass(frozen=True)
class Case:
    subject: Word
    arms: tuple[tuple[tuple[Word, ...], Commands], ...]


@dataclass(frozen=True)
class Group:
    body: Commands
    is_subshell: bool = False
    defines: str = ""
    """The name of the function that it is the body of."""
    output: Word | None = None
    """Where its standard output is redirected."""


Command = Simple | Pipeline | Choice | While | For | Case | Group
Commands = tuple[Command, ...]

OPAQUE = Expansion("?")
"""Stands for what is not worked out, such as arithmetic."""

_END = r"(?=[\s;&|()<>]|$)"
_CLOSER = re.compile(rf"\)|;;&?|;&|(?:then|elif|else|fi|do|done|esac|\}}){_END}")
_OPENER = re.compile(rf"\(\(?|(?:if|while|until|for|case|\{{|\[\[){_END}")
_FUNCTION = re.compile(r"function\s+([\w:.-]+)\s*(?:\(\s*\))?|([\w:.-]+)[ \t]*\(\s*\)")
_REDIRECT = re.compile(r"(?![<>]\()(\d*|&)(<<<|<<-?|>>|>\||[<>]&?)")
_BLANKS = re.compile(r"(?:[ \t\r]|\\\r?\n|#[^\n]*)*")
_PARAMETER = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]")
_BRACED = re.compile(r"\{(\w+|[@*])(?:\[0\])?(:?[-=+?]|##?|%%?|,,|\^\^|//?|(?=\}))")


def parse_script(text: str, line: int = 1) -> Commands:
    """`line` is the number of the text's first line. Deep nesting raises RecursionError."""
    parser, found = _Parser(text, line), list[Command]()
    while parser.at < len(text):
        found += parser.commands()
        parser.take(_CLOSER)
    return tuple(found)


@dataclass
class _Parser:
    text: str
    line: int
    at: int = 0
    _counted: int = 0
    _heredocs: list[str] = field(default_factory=list)

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self.at = found.end()
        return found

    def commands(self) -> Commands:
        found: list[Command] = []
        while True:
            self._skip_lines()
            if self.at >= len(self.text) or self._sees(_CLOSER):
                return tuple(found)
            start = self.at
            found.append(self._chain())
            self.take(r"[;&](?![;&])")
            self.at += self.at == start

    def _sees(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        self._raw(_BLANKS)
        return re.compile(pattern).match(self.text, self.at)

    def _raw(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self.text, self.at):
            self.at = found.end()
        return found

    def _skip_lines(self) -> None:
        while self.take("\n"):
            for end in self._heredocs:
                self._raw(rf"(?ms).*?(?:^\s*{re.escape(end)}\r?$|\Z)")
            self._heredocs.clear()

    def _until(self, closer: str) -> Commands:
        found = self.commands()
        self.take(closer)
        return found

    def _chain(self) -> Command:
        chain = self._pipeline()
        while operator := self.take(r"&&|\|\|"):
            self._skip_lines()
            after = (self._pipeline(),)
            chain = Choice((chain,), *((after, ()) if operator[0] == "&&" else ((), after)))
        return chain

    def _pipeline(self) -> Command:
        negated, commands = bool(self.take(r"!(?=\s)")), [self._command()]
        while self.take(r"\|(?!\|)&?"):
            self._skip_lines()
            commands.append(self._command())
        return Pipeline(tuple(commands), negated) if negated or commands[1:] else commands[0]

    def _command(self) -> Command:
        if function := self.take(_FUNCTION):
            self._skip_lines()
            return Group((self._command(),), defines=function[1] or function[2])
        if not (opener := self.take(_OPENER)):
            return self._simple()
        command = self._compound(opener[0])
        if self._sees(_REDIRECT):
            return Group((command,), output=self._simple().output)
        return command

    def _compound(self, opener: str) -> Command:
        if opener == "if":
            return self._if()
        if opener in ("while", "until"):
            return While(self._until("do"), self._until("done"))
        if opener == "for":
            return self._for()
        if opener == "case":
            return self._case()
        if opener == "((":
            self._raw(r"(?s).*?\)\)")
            return Simple(((OPAQUE,),), self.line)
        if opener == "[[":
            words: list[Word] = [("[[",)]
            while not self.take(r"\]\]|\Z"):
                sign = self.take(r"&&|\|\||[()<>|;&\n]")
                words.append((sign[0],) if sign else self._word())
            return Simple(tuple(words), self.line)
        return Group(self._until(r"[)}]"), is_subshell=opener == "(")

    def _if(self) -> Choice:
        condition, then = self._until("then"), self.commands()
        if self.take("elif"):
            return Choice(condition, then, (self._if(),))
        otherwise = self.commands() if self.take("else") else ()
        self.take("fi")
        return Choice(condition, then, otherwise)

    def _for(self) -> For:
        name = self.take(r"\w+|\(\(.*?\)\)")
        items = self._simple().words if self.take(rf"in{_END}") else ((OPAQUE,),)
        self._until(r";?\s*do")
        return For(name[0] if name else "", items, self._until("done"))

    def _case(self) -> Case:
        self._raw(_BLANKS)
        subject, arms = self._word(), list[tuple[tuple[Word, ...], Commands]]()
        self.take(r"\s*in")
        while True:
            self._skip_lines()
            if self.take(r"esac|\Z"):
                return Case(subject, tuple(arms))
            start, patterns = self.at, list[Word]()
            self.take(r"\(")
            while not patterns or self.take(r"\|"):
                self._raw(_BLANKS)
                patterns.append(self._word())
            self.take(r"\)")
            arms.append((tuple(patterns), self._until(";;&?|;&")))
            self.at += self.at == start

    def _simple(self) -> Simple:
        self.line += self.text.count("\n", self._counted, self.at)
        self._counted, line = self.at, self.line
        words: list[Word] = []
        output = given = None
        while True:
            if redirect := self.take(_REDIRECT):
                self._raw(_BLANKS)
                target = self._word()
                if redirect[2] in ("<<", "<<-"):
                    self._heredocs.append("".join(p for p in target if isinstance(p, str)))
                elif redirect[2] == "<<<":
                    given = target
                elif redirect[1] in ("", "1", "&") and redirect[2][0] == ">":
                    output = target
            elif word := self._word():
                words.append(word)
            else:
                return Simple(tuple(words), line, output, given)

    def _word(self, ends: str = " \t\r\n;&|()<>", *, quoted: bool = False) -> Word:
        parts: list[str | Expansion] = []
        while self.at < len(self.text):
            if not quoted and self._raw(r"[<>]\("):
                parts.append(Expansion(operator="<", commands=self._until(r"\)"), quoted=True))
            elif not quoted and self._raw(r"(?<==)\([^)]*\)"):  # an array
                parts.append(OPAQUE)
            elif (character := self.text[self.at]) in ends:
                break
            else:
                self.at += 1
                parts += self._after(character, quoted=quoted)
        return _joined(parts)

    def _after(self, character: str, *, quoted: bool) -> Word:
        if character == "\\":
            escaped = self._raw(r'\r?\n|[$`"\\]' if quoted else r"(?s)\r?\n|.")
            return (character,) if not escaped else () if "\n" in escaped[0] else (escaped[0],)
        if character == "'" and not quoted:
            return (text[1],) if (text := self._raw("([^']*)'")) else ()
        if character == '"':
            inner = self._word('"', quoted=True)
            self._raw('"')
            return ("", *inner)
        if character == "`" and (code := self._raw("([^`]*)`")):
            return (Expansion(commands=parse_script(code[1], self.line), quoted=quoted),)
        return (self._expansion(quoted=quoted) if character == "$" else character,)

    def _expansion(self, *, quoted: bool) -> str | Expansion:
        if self._raw(r"\(\(.*?\)\)"):
            return OPAQUE
        if self._raw(r"\("):
            return Expansion(commands=self._until(r"\)"), quoted=quoted)
        if (braced := self._raw(_BRACED)) or self._raw(r"\{"):
            argument = self._word("}", quoted=quoted)
            self._raw("}")
            return Expansion(braced[1], braced[2], argument, quoted=quoted) if braced else OPAQUE
        return Expansion(name[0], quoted=quoted) if (name := self._raw(_PARAMETER)) else "$"


def _joined(parts: list[str | Expansion]) -> Word:
    word: list[str | Expansion] = []
    for part in parts:
        if isinstance(part, str) and word and isinstance(word[-1], str):
            word[-1] += part
        else:
            word.append(part)
    return tuple(word)
