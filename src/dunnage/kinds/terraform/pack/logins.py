"""Keeping the logins in module addresses out of a package.

Modules are packed, so a deploy needs no login. It is removed from the staged code wherever it only
serves an address. Anywhere else the code may need it, so `create` stops.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from dunnage import disk
from dunnage.archive.assemble import without_credentials
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.module import MODULE_SCHEMA
from dunnage.hcl.module_address import logins_in, redact
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.pack.module_graph import ModuleInstance
from dunnage.limits import MAX_SOURCE
from dunnage.protocol.pack import PackContext
from dunnage.secret_names import is_secret_name
from dunnage.sources import elf

_CODE = re.compile(r".*\.(tf|tofu|tfvars|hcl)(\.json)?")
_PROSE = re.compile(r".*\.(md|markdown|rst|adoc)|README.*|\.gitmodules")
_DEFINITION = re.compile(r"(dunnage|zarf)\.ya?ml")
_CALLERS = ("module", "terraform", "unit", "stack")
"""The blocks whose `source` is a module address, in Terraform and in Terragrunt."""
_COMMENTED_SOURCE = re.compile(r"\s*(#|//).*\bsource\s*=")
_COMMENT_OR_SOURCE = re.compile(r"\s*(#|//|source\s*=\s*\"\w+::)")
_PARAMETER = re.compile(r"[?&]([\w.-]+)=([^\s\"'&]+)")
_REMEDY = (
    "Remove it there, or list that file in .dunnageignore. `create` can log in through a git "
    "credential helper, and a deploy can take a secret as a sensitive variable."
)


def remove_logins(
    staged: Path, nodes: Iterable[ModuleInstance], sources: Iterable[str], context: PackContext
) -> None:
    """Rewrite the files below `staged`. `nodes` and `sources` have the downloaded addresses."""
    called = (node.call.source for node in nodes if node.call)
    secrets = _remove(staged, [*sources, *called])
    document = context.definition.document
    shipped = str(without_credentials(document.data)) if secrets else ""
    for secret in (each for each in secrets if each in shipped):
        raise_errors([_leftover(secrets[secret], "the definition", Location(document.name))])


def remove_logins_from_skeleton(staged: Path) -> None:
    """Like `remove_logins`, where nothing was downloaded. Importers bring their own logins."""
    paths = (each for each in staged.rglob("*") if each.is_file() and _CODE.fullmatch(each.name))
    texts = {path: _read(path) for path in paths if path.stat().st_size <= MAX_SOURCE}
    files = [(text, code) for path, text in texts.items() if (code := _parse(path, text))]
    wanted = {name for _, code in files for each in code.sources for name in _names_in(each)}
    addresses = [_of(text, each) for text, code in files for each in code.sources]
    addresses += [_of(text, e) for text, code in files for name, e in code.named if name in wanted]
    _remove(staged, [each.strip('"') for each in addresses])


def _remove(staged: Path, addresses: Iterable[str]) -> dict[str, str]:
    """Return each secret of these addresses, with the address that has it."""
    secrets = {secret: each for each in addresses for secret in _secrets_in(each)}
    files = sorted(each for each in staged.rglob("*") if each.is_file() and not each.is_symlink())
    small = [each for each in files if each.stat().st_size <= MAX_SOURCE]
    code = {each: _read(each) for each in small if _CODE.fullmatch(each.name)}
    if not secrets:
        code = {path: text for path, text in code.items() if _has_login(text)}
    parsed = {path: _parse(path, text) for path, text in code.items()}
    needed = _used_beyond_addresses(parsed.values())
    for path, text in code.items():
        cleaned = _without_logins(text, parsed[path], needed, secrets)
        if cleaned != text and _parse(path, cleaned):
            _write(path, cleaned)
    for path in small:
        is_definition = _DEFINITION.fullmatch(path.name)
        if is_definition or (secrets and _PROSE.fullmatch(path.name)):
            lines = _read(path).splitlines(keepends=True)
            found = (_secrets_in(x) if is_definition else _holds(x, secrets) for x in lines)
            _write(path, "".join(redact(x) if f else x for x, f in zip(lines, found, strict=True)))
    raise_errors(_leftovers(staged, files, secrets))
    return secrets


def _secrets_in(text: str) -> set[str]:
    """The logins and secret parameters of the addresses in `text`, and their passwords alone."""
    found, values = set[str](), list[str]()
    for login in logins_in(text):
        user, colon, password = login.partition(":")
        if colon or len(user) >= 20 or not _is_word(user):
            found.add(f"://{login}@")
        values += [password] * (password != "x-oauth-basic") + [user] * (len(user) >= 20)
    for name, value in _PARAMETER.findall(text):
        if is_secret_name(name):
            found.add(f"{name}={value}")
            values.append(value)
    # A short or plain password may be any word of the code.
    telling = [v for v in values if len(v) >= 12 or (len(v) >= 8 and not v.isalpha())]
    found |= {form for each in telling for form in (each, unquote(each))}
    return {each for each in found if "${" not in each}  # an interpolation is not the secret


def _has_login(text: str) -> bool:
    return bool(logins_in(text) or _secrets_in(text))


def _is_word(user: str) -> bool:
    """Whether a lone user name looks like an account's, as in Azure's `https://ORG@…`."""
    return bool(re.fullmatch(r"[A-Za-z._-]*", user))


def _holds(text: str, secrets: Collection[str]) -> bool:
    return any(each in text for each in secrets)


@dataclass(frozen=True)
class _Code:
    """A file's expressions, by what they are for."""

    sources: Sequence[Expression]
    named: Sequence[tuple[str, Expression]]
    """Locals, variables' defaults, and the values of a variables file."""
    others: Sequence[Expression]


def _parse(path: Path, text: str) -> _Code | None:
    """None for a file that is not HCL. An engine would have refused it, so none reads it."""
    text = text.replace("\ufeff", " ", 1) if text.startswith("\ufeff") else text
    is_values = ".tfvars" in path.name
    try:
        if path.name.endswith(".json"):
            file = parse_json(text, {} if is_values else MODULE_SCHEMA)
        else:
            file = parse_file(text)
    except (HclError, DunnageError):
        return None
    sources, named, others = [], [], []
    for block in file.walk():
        is_top = any(block is each for each in file.blocks) if block.type in _CALLERS else False
        for key, expression in block.attributes.items():
            if key == "source" and is_top:
                sources.append(expression)
            elif name := _name_of(block, key, is_values=is_values):
                named.append((name, expression))
            else:
                others.append(expression)
    return _Code(sources, named, others)


def _name_of(block: Block, key: str, *, is_values: bool) -> str:
    if block.type == "variable" and key == "default":
        return "".join(block.labels)
    return key if is_values or block.type == "locals" else ""


def _used_beyond_addresses(files: Iterable[_Code | None]) -> set[str]:
    """The names of the locals and variables that anything but a `source` depends on."""
    present = [each for each in files if each]
    used = {name for file in present for each in file.others for name in _names_in(each)}
    named = [(name, set(_names_in(each))) for file in present for name, each in file.named]
    while more := {n for name, names in named if name in used for n in names} - used:
        used |= more
    return used


def _names_in(expression: Expression) -> Iterator[str]:
    for each in expression.walk():
        if each.kind == "attribute" and each.parts[0].value in ("local", "locals", "var"):
            yield each.value


def _without_logins(
    text: str, code: _Code | None, needed: Collection[str], secrets: Collection[str]
) -> str:
    spans = [each for each in code.sources if _has_login(_of(text, each))] if code else []
    for name, each in code.named if code else ():
        if name not in needed and _holds(_of(text, each), secrets):
            spans.append(each)
    for each in sorted(spans, key=lambda each: -each.start):
        text = text[: each.start] + redact(_of(text, each)) + text[each.end :]

    def cleaned(line: str) -> str:
        """Comments, and the module calls in a heredoc that Terragrunt generates code from."""
        is_known = _COMMENT_OR_SOURCE.match(line) and _holds(line, secrets)
        is_disabled = _COMMENTED_SOURCE.match(line) and _secrets_in(line)
        return redact(line) if is_known or is_disabled else line

    return "".join(map(cleaned, text.splitlines(keepends=True)))


def _of(text: str, expression: Expression) -> str:
    return text[expression.start : expression.end]


def _leftover(address: str, place: str, location: Location | None = None) -> Problem:
    summary = f"the login of the module {redact(address)} also stands in {place}"
    detail = "It would be packed, and anyone who has the package could read it."
    return Problem(summary, detail, _REMEDY, location)


def _leftovers(staged: Path, files: Iterable[Path], secrets: dict[str, str]) -> Iterator[Problem]:
    for path in files if secrets else ():
        with elf.mapped(path) as data:
            places = ((data.find(each.encode()), each) for each in secrets)
            if first := min((each for each in places if each[0] >= 0), default=None):
                line = data[: first[0]].count(b"\n") + 1
                place = f"{path.relative_to(staged).as_posix()}, line {line}"
                yield _leftover(secrets[first[1]], place)


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _write(path: Path, text: str) -> None:
    """Replace the file, so that one which is linked to the user's own is not changed."""
    if (data := text.encode(errors="surrogateescape")) != path.read_bytes():
        with disk.replacing(path, mode=path.stat().st_mode & 0o777, durable=False) as stream:
            stream.write(data)
