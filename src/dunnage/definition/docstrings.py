"""The text under each field of a model, which describes it in a schema.

pydantic's `use_attribute_docstrings` would read the source at every import.
"""

from __future__ import annotations

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise

from pydantic import BaseModel


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """By the key as it is written. A field that is declared again keeps the text that it had."""
    found: dict[str, str] = {}
    for owner in reversed(model.__mro__):
        if issubclass(owner, BaseModel) and owner.model_fields:
            found |= _docstrings(owner)
    fields = model.model_fields
    return {fields[name].alias or name: text for name, text in found.items() if name in fields}


@cache
def _docstrings(model: type) -> dict[str, str]:
    try:
        [written] = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except (OSError, TypeError):  # it was made by code, or installed without its source
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(written)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
