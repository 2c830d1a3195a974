"""The engine's plan JSON as a native form. The engine marks secrets in it, and hides none."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.process.redaction import MASK, Redactor
from dunnage.process.secret_settings import without_secret_settings
from dunnage.protocol.native import NativeForm
from dunnage.protocol.steps import Run

Json = dict[str, Any]
Hide = Callable[[Any, Any, str], Any]
"""Takes a value, the engine's marks of its sensitive parts, and its name."""

_MARKS = {
    "before": "before_sensitive",
    "after": "after_sensitive",
    "values": "sensitive_values",
    "config_values": "config_sensitive",
    "value": "sensitive",
    "default": "sensitive",
}
_UNMARKED = ("message", "importing", "identity", "before_identity", "after_identity")
_BY_NAME = ("variables", "outputs", "output_changes", "module_calls", "provider_config")
_SHORTEST_ECHO = 4


def native_form(run: Run, plan: Json | None) -> NativeForm:
    return NativeForm(format="terraform-plan", real=plan, masked=plan and _masked(run, plan))


def show_plan(run: Run, opener: type[WorkingDir] = WorkingDir) -> NativeForm:
    """Ask the engine for the JSON of a plan that was made earlier."""
    if not run.planned.artifact:
        return native_form(run, None)
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        opened.restore_plan(run.planned.artifact)
        text = opened.engine.read(*opened.command("show"), "-json", str(opened.plan_file))
    return native_form(run, json.loads(text))


def _masked(run: Run, plan: Json) -> Json:
    declared = plan.get("configuration", {}).get("root_module", {}).get("variables", {})
    secret = {n for n, each in declared.items() if each.get("sensitive") or each.get("ephemeral")}
    marked: list[Any] = []

    def by_marks(value: Any, marks: Any, _: str) -> Any:
        return _apply_marks(value, marks, marked)

    variables = {
        name: each | {"value": by_marks(each.get("value"), name in secret, name)}
        for name, each in plan.get("variables", {}).items()
    }
    masked = _each_value(plan | ({"variables": variables} if variables else {}), by_marks)
    # A secret also stands where nothing marks it: in the code, and in attributes that repeat it.
    echoes = Redactor(each for each in _texts(marked) if len(each) >= _SHORTEST_ECHO)
    echoes = echoes.followed_by(run.named_secrets, run.redactor)
    named = run.named_secrets.followed_by(run.redactor)

    def by_value(value: Any, _: Any, name: str) -> Any:
        return without_secret_settings(_in_texts(value, echoes.text), name, named)

    result: Json = run.redactor.data(_each_value(masked, by_value))
    return result


def _each_value(node: Any, hide: Hide, name: str = "") -> Any:
    """Copy the plan's structure, passing each value that it holds through `hide`."""
    if isinstance(node, list):
        return [_each_value(each, hide, name) for each in node]
    if not isinstance(node, dict):
        return node
    copy = {}
    for key, item in node.items():
        is_state = key == "values" and "address" not in node
        if key in _MARKS and not is_state:
            copy[key] = hide(item, node.get(_MARKS[key]), name)
        elif key in _UNMARKED or key == "generated_config":
            copy[key] = hide(item, key == "generated_config", "")
        elif key == "expressions":
            inputs = node.get("module", {}).get("variables", {})
            copy[key] = {
                n: _constants(each, hide, n, inputs.get(n, {}).get("sensitive"))
                for n, each in item.items()
            }
        elif key.endswith("expression"):
            copy[key] = _constants(item, hide, name, node.get("sensitive"))
        elif key in _BY_NAME:
            copy[key] = {n: _each_value(each, hide, n) for n, each in item.items()}
        elif key in _MARKS.values() or key.endswith("_unknown"):
            copy[key] = item
        else:
            copy[key] = _each_value(item, hide, name)
    return copy


def _constants(expression: Any, hide: Hide, name: str, marks: Any) -> Any:
    """Pass the literals of an expression, or of a nested block, through `hide`."""
    if isinstance(expression, list):
        return [_constants(each, hide, name, marks) for each in expression]
    if not isinstance(expression, dict):
        return expression
    return {
        key: hide(each, marks, name)
        if key == "constant_value"
        else _constants(each, hide, key, None)
        for key, each in expression.items()
    }


def _apply_marks(value: Any, marks: Any, hidden: list[Any]) -> Any:
    if marks is True and value is not None:
        hidden.append(value)
        return MASK
    if isinstance(value, dict) and isinstance(marks, dict):
        return {key: _apply_marks(each, marks.get(key), hidden) for key, each in value.items()}
    if isinstance(value, list) and isinstance(marks, list):
        padded = marks + [None] * len(value)
        return [_apply_marks(each, padded[i], hidden) for i, each in enumerate(value)]
    return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and value != MASK:
        yield value


def _in_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Change the strings of a value. Its keys stay, since a policy's author finds it by them."""
    if isinstance(value, dict):
        return {key: _in_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) and value != MASK else value
