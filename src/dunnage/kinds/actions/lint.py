"""What can be told of actions without running them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dunnage.actions.settings import Action
from dunnage.definition.variables import compile_pattern
from dunnage.errors import Problem
from dunnage.kinds.actions.settings import Listed
from dunnage.kinds.packing import LintContext, Linted

_REFERENCE = re.compile(
    r"\$\{\{\s*(?:vars|constants|values|outputs|packages|deployment)\.[^}]*\}\}"
)
_TOKEN = re.compile(r"###(ZARF_(?:VAR|CONST)_\w+?)###")
_HELPER = re.compile(r"\bzarf\s+(?:tools|t)\s+(kubectl|k|helm|yq)\b")


def helpers_used(listed: Iterable[Listed]) -> set[str]:
    actions = [each.action for each in listed]
    named = {name for action in actions for name in _HELPER.findall(action.cmd)}
    renders = any(a.template and "{{" in text for a in actions for text in a.texts().values())
    return {"kubectl" if name == "k" else name for name in named} | ({"helm"} if renders else set())


def lint_actions(listed: Iterable[Listed], context: LintContext) -> Linted:
    problems = [
        replace(problem, location=context.locate(*each.path, *keys))
        for each in listed
        for keys, problem in (*_errors(each), *_warnings(each.action))
    ]
    return Linted(tuple(problems), outputs=())


def _errors(listed: Listed) -> Iterator[tuple[tuple[str | int, ...], Problem]]:
    action, phase = listed.action, listed.path[1]
    if action.set_variables and phase in ("onCreate", "onRemove"):
        remedy = "Move it to onDeploy. What is set there reaches onRemove too."
        yield ("setVariables",), Problem(f"{phase} actions cannot set variables", remedy=remedy)
    if action.template and phase == "onCreate":
        remedy = "Use a package template, such as ###ZARF_PKG_TMPL_NAME###."
        yield ("template",), Problem("onCreate actions cannot be Go templates", remedy=remedy)
    if action.wait and (action.set_variables or action.set_values):
        remedy = "Set it from an action with `cmd`."
        yield ("wait",), Problem("a wait has no output to set anything from", remedy=remedy)
    network = action.wait and action.wait.network
    if network and not re.search(r"(?i)^(tcp|https?)$|\$|\{\{", network.protocol):
        summary = f"cannot wait with the protocol '{network.protocol}'"
        yield ("wait", "network", "protocol"), Problem(summary, remedy="Use tcp, http or https.")
    for index, variable in enumerate(action.set_variables):
        try:
            compile_pattern(variable.pattern)
        except re.error as error:
            summary = f"the pattern of {variable.name} is not valid: {error}"
            yield ("setVariables", index, "pattern"), Problem(summary, remedy="Correct it.")


def _warnings(action: Action) -> Iterator[tuple[tuple[str | int, ...], Problem]]:
    def warning(summary: str, remedy: str) -> Problem:
        return Problem(summary, remedy=remedy, severity="warning")

    text = "\n".join((*action.texts().values(), *action.env, action.dir or ""))
    if reference := _REFERENCE.search(text):
        remedy = "Give it a NAME in the component's `inputs`, and read $ZARF_VAR_NAME."
        yield (), warning(f"{reference[0]} is not resolved in an action", remedy)
    if token := _TOKEN.search(text):
        yield (), warning(f"{token[0]} is not replaced in an action", f"Read ${token[1]}.")
    if not (action.cmd.strip() or action.wait):
        yield (), warning("the action does nothing", "Give it `cmd` or `wait`.")
    if any(each.value is not None for each in action.set_values):
        remedy = "The command's output is what is set, so print the value."
        yield ("setValues",), warning("'value' has no effect", remedy)
