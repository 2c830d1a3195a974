"""What `lint` and `create` learn from a root's `generate` files, before any value is known."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from dunnage.definition.references import Reference
from dunnage.disk import real, real_parent
from dunnage.errors import DunnageError, Location, Problem
from dunnage.hcl.ast import HclError
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.lexer import ZARF_TOKEN
from dunnage.hcl.module import MODULE_SCHEMA, ModuleOrigin, SourceFile, load_module
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.generate import Template, line_in_definition
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.protocol.pack import LintContext
from dunnage.secret_names import is_secret_setting
from dunnage.sources.ignore_file import Exclusions


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneratedSource(SourceFile):
    """Its text has marks, and its lines are those of the definition."""

    template: Template
    written_at: Location

    def locate(self, offset: int) -> Location:
        found = super().locate(offset)
        text = found.text and self.template.unmarked(found.text)
        return line_in_definition(self.written_at, replace(found, text=text))


class GeneratedFiles:
    def __init__(self, settings: TerraformSettings, context: LintContext) -> None:
        self._settings, self._context = settings, context
        self.problems: list[Problem] = []
        self.sources: dict[str, SourceFile] = {}
        """By their paths from the root module."""
        for index, file in enumerate(settings.generate):
            if file.path in self.sources:
                summary, location = f"{file.path} is generated twice", self._locate(index, "path")
                self.problems.append(Problem(summary, "", "Keep one of the two.", location))
            try:
                template = Template(file, index)
            except DunnageError:
                continue  # a reference that cannot be read is reported with all the others
            written_at, name = self._locate(index, "contents"), PurePosixPath(file.path).name
            source = GeneratedSource(
                name, written_at.file, template.marked, template=template, written_at=written_at
            )
            parsed = self._parsed(source)
            self.sources[file.path] = parsed or source
            self.problems += self._check_references(parsed or source, parsed=bool(parsed))

    def collisions(self, folder: Path, origin: ModuleOrigin, engine: str) -> Iterator[Problem]:
        placed = {real_parent(folder / each.target) for each in self._settings.workspace_files}
        for index, file in enumerate(self._settings.generate):
            target, location = real_parent(folder / file.path), self._locate(index, "path")
            # OpenTofu reads x.tofu in place of x.tf.
            name = re.sub(r"\.(tf|tofu)(?=(\.json)?$)", _other_dialect, target.name)
            twin = target.with_name(name)
            if target.is_dir() or any(each.is_file() for each in target.parents):
                summary = f"{file.path} is a directory, or leads through a file"
                yield Problem(summary, "", "Choose another path.", location)
            elif twin != target and engine == "opentofu" and origin.content_of(twin):
                summary = f"OpenTofu would read only one of {target.name} and the module's {name}"
                yield Problem(summary, "", "Choose another path.", location)
            elif (target in placed or origin.content_of(target)) and not file.overwrite:
                yield Problem(
                    f"the generated {file.path} would replace {origin.show(target)}",
                    remedy="Choose another path, or add `overwrite: true`.",
                    location=location,
                )

    def _locate(self, index: int, key: str) -> Location:
        return self._context.locate("terraform", "generate", index, key)

    def _parsed(self, source: GeneratedSource) -> GeneratedSource | None:
        schema = MODULE_SCHEMA if source.name.endswith((".tf.json", ".tofu.json")) else {}
        try:
            if source.template.is_hcl:
                return replace(source, body=parse_file(source.text))
            if schema or source.name.endswith(".tfvars.json"):
                return replace(source, body=parse_json(source.text, schema))
        except HclError as error:
            syntax = "JSON" if source.is_json else "HCL"
            summary = f"the generated {source.name} is not valid {syntax}: {error}"
            remedy = "Correct it here, or on the line before."
            location = source.locate(error.start)
            self.problems.append(Problem(source.template.unmarked(summary), "", remedy, location))
        return None

    def _check_references(self, source: GeneratedSource, *, parsed: bool) -> Iterator[Problem]:
        template = source.template
        for found in re.finditer(ZARF_TOKEN, source.text):
            if found[0].strip("#") not in template.references:
                yield Problem(
                    f"{found[0]} is not filled in a generated file",
                    remedy="Write a reference, such as ${{ vars.NAME }}.",
                    location=source.locate(found.start()),
                )
        in_values = {
            part.value
            for block in source.body.walk()
            for each in block.attributes.values()
            for part in each.walk()
            if part.kind == "name"
        }
        for mark, position in template.positions():
            reference, token = template.references[mark], f"###{mark}###"
            location = source.locate(source.text.index(token))
            misplaced = position == "expression" and template.is_hcl and token not in in_values
            if position == "name" or (misplaced and parsed):
                yield Problem(
                    f"{reference} stands where code is expected, and a value never becomes code",
                    remedy="Make it a whole value, or put it in a quoted string.",
                    location=location,
                )
            elif position != "comment" and _is_sensitive(reference, self._context):
                yield Problem(
                    f"the sensitive {reference} would be written into {template.path}",
                    "That file stays in the workspace, and is copied into every saved plan.",
                    "Give it to the provider through `env` or `passEnv` instead.",
                    location,
                    "warning",
                )


def _other_dialect(found: re.Match[str]) -> str:
    return ".tofu" if found[1] == "tf" else ".tf"


def _is_sensitive(reference: Reference, context: LintContext) -> bool:
    definition, name = context.definition, reference.path[0] if reference.path else ""
    if reference.root == "vars":
        return str(name) in _sensitive_variables(definition.document.data)
    block = definition.blocks.get(str(name), {}).get("terraform")
    if reference.root == "outputs" and block:
        folder = real(definition.folder / block.source)
        engine = (block.engine or definition.package.engine).name
        module = load_module(folder, ModuleOrigin(folder, Exclusions(folder)), engine)
        if output := module.declared("output").get(str(reference.path[1])):
            return "sensitive" in output.settings and bool(output.settings["sensitive"].data(True))
    # Nothing here declares these sensitive or not, so the name has to tell.
    return bool(reference.path and is_secret_setting(str(reference.path[-1])))


def _sensitive_variables(data: Any) -> Iterator[str]:
    """The package's own, and those that actions set."""
    if isinstance(data, dict) and data.get("sensitive") is True:
        yield data.get("name", "")
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _sensitive_variables(each)
