"""The files that `generate` and `remote_state` write, as far as their text can be told."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.ast import Block, HclError
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.module import MODULE_SCHEMA, SourceFile
from dunnage.hcl.parser import parse_file
from dunnage.hcl.values import GAP, UNKNOWN, Unknown, concatenate, derived, pattern
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.secret_names import is_secret_setting

# The parser takes a Zarf token wherever a name, a value or a statement may stand.
_GAP = "###ZARF_VAR_COMPUTED###"
_CODE = (".tf", ".tofu", ".tf.json", ".tofu.json")
_OPENING = re.compile(r'(?m)^[\s\0]*(provider|resource|data)((?:\s+"[\w-]+")+)\s*\{')
_SETTING = re.compile(r'(?m)^\s*"?(\w+)"?\s*[=:]\s*"[^"$]')


@dataclass(frozen=True)
class GenerateBlock:
    path: str
    """A pattern, with a GAP for each unknown part."""
    location: Location
    """Of its `contents`, or else of its block."""
    text: str | Unknown = UNKNOWN
    is_heredoc: bool = False
    """Its lines are those that follow `location`."""
    has_signature: bool = True
    yields: bool = False
    """A file of that name in the module stays."""
    overwrites: bool = False
    """A file of that name is surely replaced."""
    works_once: bool = False
    """Terragrunt's next command in that directory fails on the file that this one wrote."""
    secrets: tuple[str, ...] = ()
    """Where each secret in it comes from."""

    @cached_property
    def code(self) -> SourceFile | None:
        """As a file of the module, with each line where it stands in the user's own file."""
        if not self.path.endswith(_CODE) or "/" in self.path:
            return None
        text = pattern(self.text)
        above = "\n" * ((self.location.line or 1) - (not self.is_heredoc))
        openings = "".join(f"{kind}{labels} {{}}\n" for kind, labels in _OPENING.findall(text))
        # A directive that could not be decided leaves a gap at the start of a line.
        for each in (text, re.sub(r"(?m)^\s*?\0+", "", text), openings):
            each = above + re.sub("\0+", _GAP, each)
            try:
                body = _parse(each, is_json=self.path.endswith(".json"))
            except HclError:
                continue
            return SourceFile(self.path, self.location.file, each, body)
        return None

    @property
    def providers(self) -> list[str]:
        """The local names of those that it configures or requires."""
        body = self.code.body if self.code else Block()
        required = (
            r for each in body.nested("terraform") for r in each.nested("required_providers")
        )
        configured = [name for block in body.nested("provider") for name in block.labels[:1]]
        return [*configured, *(name for block in required for name in block.attributes)]


@lru_cache(maxsize=64)
def _parse(text: str, *, is_json: bool) -> Block:
    """Most units of a tree generate the same text."""
    return parse_json(text, MODULE_SCHEMA) if is_json else parse_file(text)


def generated_by(config: TerragruntFile) -> Iterator[tuple[str, GenerateBlock | None]]:
    """By each block's name. None stands for one that is disabled."""
    body, blocks = config.file.body, config.data.get("generate")
    by_name = {"".join(block.labels): block for block in body.nested("generate")}
    for name, data in blocks.items() if isinstance(blocks, dict) else ():
        if not isinstance(data, dict):
            continue
        contents = by_name[name].attributes.get("contents") if name in by_name else None
        text = concatenate([data.get("contents")])
        written = [
            f"the value of '{key}'"
            for key in _SETTING.findall(pattern(text))
            if is_secret_setting(key)
        ]
        file = GenerateBlock(
            pattern(data.get("path")).removeprefix("./"),
            config.locate(contents or by_name.get(name) or body.attributes.get("generate") or body),
            text,
            is_heredoc=bool(contents and config.file.text.startswith("<<", contents.start)),
            has_signature=data.get("disable_signature") is not True,
            yields=data.get("if_exists") == "skip",
            overwrites=data.get("if_exists") == "overwrite" and not data.get("disable"),
            works_once=_works_once(data),
            secrets=tuple(derived(text).secrets or written),
        )
        yield name, None if data.get("disable") is True else file
    state = config.data.get("remote_state")
    if isinstance(state, dict) and isinstance(how := state.get("generate"), dict):
        place = next(iter(body.nested("remote_state")), None) or body.attributes["remote_state"]
        path, secrets = pattern(how.get("path")), tuple(_secrets_of(state.get("config")))
        file = GenerateBlock(
            path,
            config.locate(place),
            "",
            yields=how.get("if_exists") == "skip",
            works_once=_works_once(how),
            secrets=secrets,
        )
        yield GAP, file


def _works_once(settings: Mapping[str, Any]) -> bool:
    if settings.get("disable", False) is not False:  # it may be unknown
        return False
    if settings.get("if_exists") == "overwrite_terragrunt":
        return settings.get("disable_signature") is True
    return settings.get("if_exists") == "error"


def _secrets_of(settings: Any) -> Sequence[str]:
    keys = (
        [k for k in settings if is_secret_setting(pattern(k))] if isinstance(settings, dict) else []
    )
    return derived(settings).secrets or [f"the value of '{key}'" for key in keys]
