"""Finding a module's ephemeral variables and the inputs of its state encryption."""

from __future__ import annotations

import io
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from dunnage.archive import errors, extract
from dunnage.archive.manifest import component_entry
from dunnage.errors import DunnageError
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.module import MODULE_SCHEMA
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.ephemeral import ENCRYPTION_VARIABLE, EphemeralInputs
from dunnage.protocol.kind import ExpandContext

_TOKEN = re.compile(r"###ZARF_VAR_(\w+)###")
_CODE = re.compile(r"\.(tf|tofu|hcl)(\.json)?$")
_ENCRYPTION_BLOCK = re.compile(r'\bencryption"?\s*:?\s*\{')


def find_ephemeral(files: Sequence[Block], terragrunt: Sequence[Block] = ()) -> EphemeralInputs:
    """`files` are a module's, with any variable files. `terragrunt` are its unit's own."""
    declared = [block for file in files for block in file.nested("variable") if block.labels]
    variables = {block.labels[0] for block in declared if _is_ephemeral(block)}
    settings = [e for f in files for block in f.nested("terraform") for e in _encryption(block)]
    in_unit = [*_unit_encryption(terragrunt)]
    encryption = {name for each in _reached(settings, files) for name in _named(each, "var")}
    generated = " ".join(text for each in in_unit for text in _texts(each))
    encryption.update(re.findall(r"\bvar\.([\w-]+)", generated))
    names = variables | encryption
    given = [value for file in files for name, value in file.attributes.items() if name in names]
    for block in (each for each in declared if each.labels[0] in names):
        given += filter(None, [block.attributes.get("default")])
    texts = (text for each in _reached([*settings, *given], files) for text in _texts(each))
    keys = {*names, *(f"TF_VAR_{name}" for name in names), ENCRYPTION_VARIABLE}
    assigned = dict(_items(terragrunt, keys))
    reached = _reached([*in_unit, *assigned], terragrunt)
    return EphemeralInputs(
        variables=tuple(sorted(variables)),
        encryption=tuple(sorted(encryption)),
        tokens=tuple(sorted({name for text in texts for name in _TOKEN.findall(text)})),
        environment=tuple(sorted({name for each in reached for name in _environment(each)})),
        encrypts=bool(settings or in_unit) or ENCRYPTION_VARIABLE in assigned.values(),
    )


def packed_code(context: ExpandContext, wanted: Callable[[str], bool]) -> dict[str, Block]:
    """Parse the code in a component's tar, for a package that does not list its ephemeral inputs.

    `wanted` chooses directories. It is empty if no file could declare any.
    """
    try:
        data = context.contents.read(component_entry(context.component))
    except (DunnageError, KeyError):
        return {}  # a recalled package lacks the components that its deploy left out
    if not re.search(rb"ephemeral|encryption|ENCRYPTION", data):
        return {}
    files = {}
    with errors.naming(component_entry(context.component)):
        for member in extract.tar_members(io.BytesIO(data)):
            if not (_CODE.search(member.name) and (stream := member.stream)):
                continue
            if wanted(posixpath.dirname(member.name)):
                text, is_json = stream.read().decode("utf-8-sig", "replace"), member.name[-1] == "n"
                with suppress(HclError):
                    body = parse_json(text, MODULE_SCHEMA) if is_json else parse_file(text)
                    files[member.name] = body
    return files


def _is_ephemeral(variable: Block) -> bool:
    written = variable.attributes.get("ephemeral")
    try:
        return written is not None and written.data() in (True, "true")
    except HclError:
        return True  # only the engine can tell


def _encryption(parent: Block) -> Iterator[Expression]:
    """It is a block in native syntax, and an attribute in JSON and in `remote_state`."""
    yield from filter(None, [parent.attributes.get("encryption")])
    for block in (inner for each in parent.nested("encryption") for inner in each.walk()):
        yield from block.attributes.values()


def _unit_encryption(files: Sequence[Block]) -> Iterator[Expression]:
    for file in files:
        for state in file.nested("remote_state"):
            yield from _encryption(state)
        if written := file.attributes.get("remote_state"):
            yield from (value for key, value in written.items() if _key(key) == "encryption")
        written_files = [each.attributes.get("contents") for each in file.nested("generate")]
        for contents in filter(None, [*written_files, file.attributes.get("generate")]):
            if any(map(_ENCRYPTION_BLOCK.search, _texts(contents))):
                yield contents


def _reached(start: Sequence[Expression], files: Sequence[Block]) -> list[Expression]:
    """These expressions, and those of the locals that they read at any depth."""
    blocks = [block for file in files for block in file.nested("locals")]
    reached, seen = list(start), set[str]()
    for expression in reached:  # it grows meanwhile
        for name in {*_named(expression, "local"), *_named(expression, "locals")} - seen:
            seen.add(name)
            reached += (block.attributes[name] for block in blocks if name in block.attributes)
    return reached


def _named(expression: Expression, root: str) -> Iterator[str]:
    """`x` for each `ROOT.x` or `ROOT["x"]` in it."""
    for each in expression.walk():
        if each.parts and each.parts[0].traversal()[-1:] == (root,):
            if each.kind == "attribute":
                yield each.value
            elif each.value == "[" and each.parts[1:]:
                yield _key(each.parts[1])


def _items(files: Sequence[Block], keys: set[str]) -> Iterator[tuple[Expression, str]]:
    """The values that any object gives to these keys, as `inputs` and `env_vars` do."""
    written = (e for file in files for block in file.walk() for e in block.attributes.values())
    for key, value in (item for e in written for part in e.walk() for item in part.items()):
        if _key(key) in keys:
            yield value, _key(key)


def _environment(expression: Expression) -> Iterator[str]:
    calls = (each for each in expression.walk() if each[:2] == ("call", "get_env"))
    return (_key(each.parts[0]) for each in calls if each.parts)


def _key(expression: Expression) -> str:
    return "".join(_texts(expression))


def _texts(expression: Expression) -> Iterator[str]:
    leaves = (each for each in expression.walk() if each.kind in ("literal", "name"))
    return (each.value for each in leaves if isinstance(each.value, str))
