"""Text with unknown parts, and what the shell's usual text tools make of known text."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dunnage.hcl.values import GAP

UNSET = "\1"
"""A variable that nothing sets. A test finds it empty, and in an address it is unknown."""
COMPUTED = "\2"
"""What a resource or a data source gives."""
LATER = "\3"
"""What `create` will learn by downloading something, which `lint` does not."""
UNKNOWN_PART = re.compile(f"[{GAP}{UNSET}{COMPUTED}{LATER}]+")

_SYSTEMS = {"linux": "Linux", "darwin": "Darwin"}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_CLASSES = {
    "[:upper:]": "A-Z",
    "[:lower:]": "a-z",
    "[:space:]": " \t\r\n",
    "\\n": "\n",
    "\\r": "\r",
}
_SUBSTITUTION = re.compile(r"\s*s([/|#])(\^?)([\w .-]*)(\$?)\1([\w .-]*)\1(g?)\s*")


def is_known(*texts: str) -> bool:
    return not any(map(UNKNOWN_PART.search, texts))


def unknown_from(*texts: str) -> str:
    """The mark for an unknown text that is made of these."""
    return next((mark for mark in (LATER, COMPUTED) if mark in "".join(texts)), GAP)


def machine_variables(platform: str) -> dict[str, str]:
    system = platform.partition("/")[0]
    kind = {"linux": "linux-gnu", "darwin": "darwin24"}.get(system, GAP)
    return {"OSTYPE": kind, "HOSTTYPE": _uname(["-m"], platform) or GAP}


def edited(value: str, operator: str, argument: str) -> str:
    """The result of `${NAME#pattern}`, `${NAME,,}`, `${NAME/old/new}` and their like."""
    if not is_known(value, argument) or len(value) > 1000:
        return unknown_from(value, argument)
    if operator in (",,", "^^"):
        return value.lower() if operator == ",," else value.upper()
    if operator[0] == "/":
        old, _, new = argument.partition("/")
        return (
            GAP
            if re.search(r"^[#%]|[*?[]", old)
            else value.replace(old, new, -operator.count("//") or 1)
        )
    cuts = range(len(value) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        removed, kept = (value[:cut], value[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatchcase(removed, argument):
            return kept
    return value


def output_of(command: Sequence[str], given: str, platform: str) -> str | None:
    """What a tool prints with `given` as its input, or None if that is not worked out."""
    match list(command):
        case ["echo", *words]:
            return " ".join(words[1:] if words[:1] in (["-n"], ["-e"]) else words) + "\n"
        case ["printf", form, *words] if form.count("%") == form.count("%s") == len(words):
            return form.replace("\\n", "\n") % tuple(words)
        case ["uname", *flags]:
            return _uname(flags, platform)
        case ["arch"]:
            return _uname(["-m"], platform)
        case ["dpkg", "--print-architecture"] | ["go", "env", "GOARCH"]:
            return platform.partition("/")[2]
        case ["go", "env", "GOOS"]:
            return platform.partition("/")[0]
        case ["dirname", *_, path]:
            return posixpath.dirname(path) or "."
        case ["basename", path]:
            return posixpath.basename(path)
    return _filtered(command, given) if is_known(given, *command) else None


def _uname(flags: Sequence[str], platform: str) -> str | None:
    system, _, processor = platform.partition("/")
    machine = "arm64" if platform == "darwin/arm64" else _MACHINES.get(processor)
    facts = {"s": _SYSTEMS.get(system), "m": machine}
    asked = set("".join(flags).replace("-", "") or "s")
    found = [facts[letter] or GAP for letter in facts if letter in asked]
    return " ".join(found) if asked <= facts.keys() else None


def _filtered(command: Sequence[str], given: str) -> str | None:
    match list(command):
        case ["cat"]:
            return given
        case ["tr", "-d", letters]:
            return given.translate(dict.fromkeys(map(ord, _letters(letters))))
        case ["tr", old, new] if len(_letters(old)) == len(_letters(new)):
            return given.translate(str.maketrans(_letters(old), _letters(new)))
        case ["awk", program] if re.fullmatch(r"\{\s*print\s*tolower\(\$0\);?\s*\}", program):
            return given.lower()
        case ["sed", *arguments] if "\n" not in given.strip():
            scripts = ";".join(each for each in arguments if each not in ("-e", "-E"))
            for script in filter(str.strip, scripts.split(";")):
                if not (found := _SUBSTITUTION.fullmatch(script)):
                    return None
                given = re.sub("".join(found.group(2, 3, 4)), found[5], given, count=not found[6])
            return given
    return None


def _letters(written: str) -> str:
    for name, letters in _CLASSES.items():
        written = written.replace(name, letters)
    return re.sub(
        r"(\w)-(\w)", lambda r: "".join(map(chr, range(ord(r[1]), ord(r[2]) + 1))), written
    )
