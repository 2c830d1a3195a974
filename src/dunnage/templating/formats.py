"""Choosing how tokens are filled in, by the name of the file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from dunnage.templating.in_json import fill_json, fill_toml
from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.token import Token, edited, is_only_a_token, paste

Fill = Callable[[str, Sequence[Token]], str]


def _fill_hcl(text: str, tokens: Sequence[Token], *, json: bool = False) -> str:
    from dunnage.hcl.zarf_tokens import substitute

    if is_only_a_token(text, tokens):
        return paste(text, tokens)
    # Each gets a name of its own, since built-ins and `autoIndent` are unknown to `substitute`.
    named = {f"ZARF_VAR_FILLED_{index}": token for index, token in enumerate(tokens)}
    marked = edited(text, ((t.start, t.end, f"###{name}###") for name, t in named.items()))
    strings = {name for name, token in named.items() if token.is_text}
    values = {name: token.value for name, token in named.items()}
    return substitute(marked, values, json=json, strings=strings, comments=True)


_BY_ENDING: dict[tuple[str, ...], Fill] = {
    (".yaml", ".yml"): fill_yaml,
    (".tf.json", ".tofu.json"): partial(_fill_hcl, json=True),
    (".json",): fill_json,
    (".toml",): fill_toml,
    (".tf", ".tofu", ".tfvars", ".hcl"): _fill_hcl,
}


def fill_for(*names: str) -> Fill:
    """For the first name with a known ending. In any other file, values are pasted as they are."""
    fills = (f for name in names for ends, f in _BY_ENDING.items() if name.lower().endswith(ends))
    return next(fills, paste)
