"""Writes docs/reference/ from the commands and the models. `make reference` runs it."""

import inspect
import json
import re
from pathlib import Path

import click

from dunnage.cli import cli
from dunnage.definition.json_schema import definition_schema, deployment_file_schema
from dunnage.protocol.registry import described_blocks, kinds

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_GENERATED = "<!-- Written by `make reference`, from the source. Do not edit. -->"


def files():
    schema = definition_schema(described_blocks(kinds()))  # whatever plugins are installed
    of_file = deployment_file_schema()
    return {
        "commands.md": _page("Command reference", _commands()),
        "definition.md": _page("Definition reference", _definition(schema)),
        "dunnage.schema.json": json.dumps(schema, indent=2) + "\n",
        "deployment-file.md": _page("Deployment file reference", _deployment_file(of_file)),
        "deployment-file.schema.json": json.dumps(of_file, indent=2) + "\n",
    }


def _page(title, paragraphs):
    return "\n\n".join([f"# {title}", _GENERATED, *paragraphs]) + "\n"


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)


def _link(heading, text):
    anchor = re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower()
    return f"[{text}](#{anchor})"


def _quoted(words):
    return ", ".join(f"`{each}`" for each in words)


def commands(group=cli, path=()):
    """Each one that the help lists, groups included, with its words and its other names."""
    for name, command in group.commands.items():
        if not command.hidden:
            aliases = [alias for alias, meant in group.aliases.items() if meant == name]
            yield " ".join([*path, name]), command, aliases
            if isinstance(command, click.Group):
                yield from commands(command, (*path, name))


def flags_of(command):
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def _prose(text):
    """Help is plain text, in which Markdown would spoil flags and paths."""
    bare = r"(?<!\S)(--[a-z][\w=-]*|~/[\w./]*\w|\w+://[\w/]*|[A-Z]+_[A-Z_]+)"
    pieces = re.split(r"(`[^`]*`)", inspect.cleandoc(text))
    return "".join(each if each[:1] == "`" else re.sub(bare, r"`\1`", each) for each in pieces)


def _commands():
    yield _prose(cli.help).partition("\n\n")[2]
    yield "[Scripts, CI and Python](../automation.md) has exit codes, JSON and completion."
    found = list(commands())
    rows = [
        (_link(name, f"`{name}`"), _prose(each.get_short_help_str(200))) for name, each, _ in found
    ]
    yield _table(("Command", "Job"), rows)
    first = {}
    for name, command, aliases in found:
        yield f"## `{name}`"
        if (earlier := first.setdefault(command, name)) != name:
            yield f"The same as {_link(earlier, f'`{earlier}`')}."
        else:
            yield from _command(name, command)
        if aliases:
            yield f"In place of `{command.name}` you may write {_quoted(aliases)}."


def _command(name, command):
    usage = filter(None, command.collect_usage_pieces(click.Context(command)))
    yield f"```text\ndunnage {name} {' '.join(usage)}\n```"
    yield _prose(command.help)
    if rows := [_flag(each) for each in flags_of(command)]:
        yield _table(("Flag", "Meaning"), rows)


def _flag(flag):
    names = [*sorted(flag.opts, key=len), *flag.secondary_opts]
    if not flag.is_flag:
        names[-1] += f" {flag.metavar or '|'.join(flag.type.choices)}"
    notes = [
        _prose(flag.help),
        f"The default is {flag.default}." if flag.show_default else "",
        "Required." if flag.required else "",
        "Repeatable." if flag.multiple else "",
    ]
    return _quoted(names), " ".join(filter(None, notes))


def _definition(schema):
    yield (
        "Every key of `dunnage.yaml`. [Inputs](../inputs.md) explains references, and "
        "[Concepts](../concepts.md) imports and order. [An editor](../automation.md) can use "
        "[the JSON Schema](dunnage.schema.json). `[]` stands for each entry of a list, and `*` for "
        "a name that you choose. A block that several keys take is listed under the first, so an "
        "action's keys are under `preflight[]`. The headings after `components[]` start inside a "
        "component."
    )
    yield (
        "Numbers and words such as `1.10` and `no` stay as you typed them. A key that appears "
        "twice is an error here and in the package's values, but the later one wins in manifests "
        "and charts' values files. Anchors and merge keys work everywhere. A key with no value "
        "counts as absent, here and in the config file."
    )
    yield (
        "Files may be UTF-8, or UTF-16 with a byte-order mark, and may have either line ending. "
        "Terraform and Terragrunt files must be UTF-8, and their JSON forms cannot have a "
        "byte-order mark. Paths may hold spaces and accents, in any locale, and output to a file "
        "or a pipe is always UTF-8."
    )
    # What a block requires is stated for the components that import nothing.
    yield from _keys(schema, schema["$defs"]["Component"]["else"]["properties"])


def _deployment_file(schema):
    yield (
        "Every key of the file that `--config` takes. [Inputs](../inputs.md#environments) shows "
        "one. Paths start at the file's directory. An editor can use "
        "[the JSON Schema](deployment-file.schema.json)."
    )
    yield from _keys(schema, {})


def _keys(schema, unless_imported):
    headings = {}

    def section(heading, model, required):
        below, rows = [], []

        def sort_of(value, path):
            if "anyOf" in value:
                return " or ".join(filter(None, (sort_of(each, path) for each in value["anyOf"])))
            if "enum" in value:
                return " or ".join(f"`{each}`" for each in value["enum"])
            if "$ref" in value:
                name = value["$ref"].rpartition("/")[2]
                if name not in headings:
                    headings[name] = f"`{path}`"
                    below.append((headings[name], schema["$defs"][name], path))
                return _link(headings[name], "block")
            if value.get("pattern") == "###ZARF_":  # a package template in place of a choice
                return ""
            match value["type"][0] if isinstance(value.get("type"), list) else value.get("type"):
                case "array":
                    return f"list of {sort_of(value['items'], f'{path}[]')}"
                case "object" if "additionalProperties" in value:
                    return f"map of {sort_of(value['additionalProperties'], f'{path}.*')}"
                case plain:
                    return _SORTS[plain]

        prefix = "" if heading in ("Top level", "`components[]`") else heading.strip("`") + "."
        for key, value in model["properties"].items():
            default = json.dumps(value["default"]).replace('"', "") if "default" in value else ""
            note = "Required" if key in required else default and f"`{default}`"
            rows.append((f"`{key}`", sort_of(value, prefix + key), note, value["description"]))
        yield f"## {heading}"
        yield _table(("Key", "Type", "Default", "Meaning"), rows)
        for inner_heading, inner, path in below:
            stated = unless_imported.get(path.removesuffix("[]"), inner)
            yield from section(inner_heading, inner, stated.get("required", ()))

    yield from section("Top level", schema, schema.get("required", ()))


_SORTS = {
    "string": "text",
    "boolean": "boolean",
    "integer": "integer",
    "number": "number",
    "object": "map",
    "null": "",
    None: "any",
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in files().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
