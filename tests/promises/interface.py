"""The public interface, as one fact to a line. `python -m tests.promises.interface` records it."""

import dataclasses
import enum
import inspect
import json
import re
import typing
from pathlib import Path

import click
from pydantic import BaseModel, TypeAdapter

import dunnage
import dunnage.plugin
from dunnage.cli import cli
from dunnage.crd import schema as crd
from dunnage.definition.models import Package
from dunnage.definition.schema import adapter
from dunnage.protocol.registry import block_models
from tests.promises.json_shapes import SHAPES

SNAPSHOT = Path(__file__).with_name("interface.txt")
REWRITE = "python -m tests.promises.interface"
_HEADER = f"# What dunnage promises: see docs/dev/compatibility.md. Written by `{REWRITE}`.\n"
_REQUIRED = "required"
_LIMITS = ("pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


def commands(group=cli, prefix=""):
    for name, command in group.commands.items():
        if not command.hidden:
            yield prefix + name, command
            if isinstance(command, click.Group):
                yield from commands(command, f"{prefix}{name} ")


def command_facts():
    for name, command in (("", cli), *commands()):
        subject = f"command {name}".strip()
        yield subject, "exists"
        for alias, meant in getattr(command, "_aliases", {}).items():
            yield f"{subject} {alias}", f"means {meant}"
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for place, each in enumerate(arguments, 1):
            yield from _parameter_facts(f"{subject} #{place}", each)
        for each in (each for each in command.params if isinstance(each, click.Option)):
            first, *others = sorted(each.opts + each.secondary_opts, key=lambda o: o[1] != "-")
            yield from _parameter_facts(f"{subject} {first}", each)
            yield from ((f"{subject} {other}", f"means {first}") for other in others)


def _parameter_facts(subject, parameter):
    many = getattr(parameter, "multiple", False) or parameter.nargs == -1
    takes = "a switch" if getattr(parameter, "is_flag", False) else "values" if many else "a value"
    default = parameter.default
    usual = isinstance(default, str | int | float) and default is not False
    yield subject, takes + f", by default {default}" * usual
    yield from ((subject, f"may be {each}") for each in getattr(parameter.type, "choices", ()))
    if parameter.required:
        yield subject, _REQUIRED


def schema_facts(subject, node, top, *, given, named=(), seen=None):
    """`given` is for what users write. What is `named` has lines of its own."""
    seen = {} if seen is None else seen
    if name := node.get("$ref", "").rpartition("/")[2]:
        if name in named or name in seen:
            yield subject, name if name in named else f"like {seen[name].rpartition(' ')[2]}"
            return
        node = top["$defs"][name] | node
        if "properties" in node or "anyOf" in node:
            seen[name] = subject

    def inner(path, each):
        return schema_facts(path, each, top, given=given, named=named, seen=seen)

    choices = [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]
    for choice in choices:
        yield from inner(subject, choice)
    values = node.get("enum") or ([node["const"]] if "const" in node else ())
    yield from ((subject, f"may be {json.dumps(each)}") for each in values)
    if not (choices or values):
        types = node.get("type", "anything")
        yield from ((subject, each) for each in ([types] if isinstance(types, str) else types))
    if given:
        if node.get("default") not in (None, "", []) and not isinstance(node["default"], dict):
            yield subject, f"by default {json.dumps(node['default'])}"
        yield from ((subject, f"only with {key} {node[key]}") for key in _LIMITS if key in node)
        rules = node.get("x-kubernetes-validations", ())
        yield from ((subject, f"only with {each['rule']}") for each in rules)
        yield from ((f"{subject}.{key}", _REQUIRED) for key in node.get("required", ()))
    for key, each in node.get("properties", {}).items():
        yield from inner(f"{subject}.{key}", each)
    others = [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
    for suffix, each in (("[]", node.get("items")), *((".*", each) for each in others)):
        if each and isinstance(each, dict):
            yield from inner(subject + suffix, each)


def key_facts():
    blocks = {f"definition.components[].{key}": each for key, each in block_models().items()}
    for path, model in {"definition": Package, **blocks}.items():
        schema = adapter(model).json_schema()
        yield from schema_facts(f"key {path}", schema, schema, given=True)


def json_facts():
    public = {name: getattr(dunnage, name) for name in dunnage.__all__}
    named = {name: each for name, each in public.items() if _fields(each)}

    def facts(subject, shape):
        if isinstance(shape, dict):
            for key, each in shape.items():
                yield from facts(f"{subject}.{key}", each)
        elif shape in named.values() and subject != f"json {shape.__name__}":
            yield subject, shape.__name__
        else:
            schema = TypeAdapter(shape).json_schema(mode="serialization")
            yield from schema_facts(subject, schema, schema, given=False, named=named)

    for name, shape in {**SHAPES, **named, "Event": dunnage.Event}.items():
        yield from facts(f"json {name}", shape)


def _fields(thing):
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return {name: each.is_required() for name, each in thing.model_fields.items()} | (
            dict.fromkeys(thing.model_computed_fields, False)
        )
    if dataclasses.is_dataclass(thing):
        none = dataclasses.MISSING
        return {f.name: f.default is f.default_factory is none for f in dataclasses.fields(thing)}
    return {}


def python_facts():
    keywords = {}
    for module in (dunnage, dunnage.plugin):
        for name in module.__all__:
            thing, subject = getattr(module, name), f"python {module.__name__}.{name}"
            if inspect.isclass(thing):
                yield from _class_facts(subject, thing, keywords)
            elif inspect.isfunction(thing):
                yield from _function_facts(subject, thing, keywords)
            else:
                yield subject, f"is {thing}" if isinstance(thing, int) else "exists"
    for name, options in keywords.items():
        for key, annotation in options.__annotations__.items():
            yield f"python **{name}.{key}", _written(annotation)


def _class_facts(subject, cls, keywords):
    yield subject, "a class"
    if issubclass(cls, enum.Enum):
        yield from ((f"{subject}.{each.name}", f"is {each.value}") for each in cls)
        return
    ours = [each for each in cls.__mro__ if each.__module__.startswith("dunnage.")]
    yield from ((subject, f"a {e.__name__}") for e in ours[1:] if e.__name__ in dunnage.__all__)
    required = _fields(cls)
    for each in reversed(ours):
        for name, annotation in inspect.get_annotations(each).items():
            if name[0] != "_":
                yield f"{subject}.{name}", _written(annotation)
                yield from [(f"{subject}.{name}", _REQUIRED)] * required.get(name, False)
        for name, member in list(vars(each).items()):
            function = getattr(member, "__func__", member)
            if name[0] == "_" and (name != "__init__" or required):
                continue
            if inspect.isfunction(function) and function.__module__.startswith("dunnage."):
                yield from _function_facts(f"{subject}.{name}", function, keywords)
                if getattr(member, "__isabstractmethod__", False):
                    yield f"{subject}.{name}", _REQUIRED
            elif getter := getattr(member, "fget", None) or getattr(member, "func", None):
                yield f"{subject}.{name}", _written(inspect.signature(getter).return_annotation)


def _function_facts(subject, function, keywords):
    signature = inspect.signature(function)
    yield subject, f"returns {_written(signature.return_annotation)}"
    parameters = (p for p in signature.parameters.values() if p.name not in ("self", "cls"))
    for place, each in enumerate(parameters, 1):
        text = _written(each.annotation)
        if options := re.fullmatch(r"Unpack\[(\w+)\]", text):
            keywords[options[1]] = inspect.unwrap(function).__globals__[options[1]]
            yield subject, f"takes **{options[1]}"
            continue
        where = {each.KEYWORD_ONLY: "", each.VAR_POSITIONAL: ", many", each.VAR_KEYWORD: ", many"}
        yield f"{subject}.{each.name}", text + where.get(each.kind, f", in place {place}")
        if each.default is not each.empty:
            default = getattr(each.default, "__name__", None) or repr(each.default)
            yield f"{subject}.{each.name}", f"by default {re.sub(' at 0x.*', '>', default)}"
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{subject}.{each.name}", _REQUIRED


def _written(annotation):
    if isinstance(annotation, typing.ForwardRef):
        return annotation.__forward_arg__
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def describe():
    resource = crd.schema()
    facts = {
        *command_facts(),
        *json_facts(),
        *key_facts(),
        *schema_facts("resource Package", resource, resource, given=True),
        *python_facts(),
    }
    return {f"{subject}: {fact}" for subject, fact in facts}


def render(lines):
    """Each subject once, with its facts after it."""
    subjects = {}
    for line in sorted(lines, key=lambda line: line.partition(": ")[::2]):
        subject, _, fact = line.partition(": ")
        subjects.setdefault(subject, []).append(fact)
    return _HEADER + "".join(f"{name}: {' ;; '.join(facts)}\n" for name, facts in subjects.items())


def recorded():
    rows = (line.partition(": ") for line in SNAPSHOT.read_text("utf-8").splitlines()[1:])
    return {f"{subject}: {fact}" for subject, _, facts in rows for fact in facts.split(" ;; ")}


def compare(before, now):
    """The breaks, and the additions. To demand less is an addition, and to demand more a break."""
    known = {line.partition(": ")[0] for line in before}
    remaining = {line.partition(": ")[0] for line in now}

    def is_demand(line):
        return line.partition(": ")[2].startswith((_REQUIRED, "only with "))

    def hits_users(line):
        subject = line.partition(": ")[0]
        holder = re.sub(r"[. ][^. ]*$", "", subject)
        return subject in known or (line.endswith(f": {_REQUIRED}") and holder in known)

    eased = {
        line for line in before - now if is_demand(line) and line.partition(": ")[0] in remaining
    }
    demanded = {line for line in now - before if is_demand(line) and hits_users(line)}
    breaks = [f"- {line}" for line in before - now - eased] + [f"+ {line}" for line in demanded]
    additions = [f"+ {line}" for line in now - before - demanded] + [f"- {line}" for line in eased]
    return sorted(breaks), sorted(additions)


if __name__ == "__main__":
    SNAPSHOT.write_text(render(describe()), "utf-8")
