"""Checking actions without running them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from dunnage.actions.settings import Action
from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath
from dunnage.definition.lookalikes import LOOKALIKE, meant_reference
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.definition.variables import compile_pattern
from dunnage.errors import Problem
from dunnage.kinds.actions.settings import LocatedAction
from dunnage.kinds.actions.uploads import missing_uploads
from dunnage.kinds.actions.zarf_calls import ZarfCall, calls_in, refusals
from dunnage.protocol.pack import LintContext, Linted
from dunnage.sources.builtin_tools import HELPERS

# A comment, and a line that looks for a token in order to replace it or to write a template.
_ABOUT_TOKENS = re.compile(r"(?m)^\s*#(?!##ZARF_).*|^.*\b(sed|awk|grep|perl|replace)\b.*")
_QUOTED_HEREDOC = re.compile(r"""(?ms)<<-?\s*['"\\](\w+)['"]?.*?^\s*\1$""")
_TOKEN = re.compile(r"###(ZARF_(?:VAR|CONST)_\w+?)###")
_TOOL = re.compile(
    r"\bzarf(?:\s+-\S+(?:\s+\w\S*)?)*?"
    r"[\s\\]+(?:tools|t)[\s\\]+([\w-]+)(?![\w-]|\s+p(?:rune)?\s)"
)
"""A `tools` command, after any global flags. `registry prune` runs no program."""
_HELPER_OF = {spelling: name for name, helper in HELPERS.items() for spelling in helper.spellings}


def helpers_used(listed: Iterable[LocatedAction]) -> set[str]:
    actions = [each.action for each in listed]
    called = {name for a in actions if not a.ssh for name in _TOOL.findall(f"{a.cmd}\n")}
    renders = any(a.template and "{{" in text for a in actions for text in a.texts().values())
    return {_HELPER_OF[name] for name in called & _HELPER_OF.keys()} | (
        {"helm"} if renders else set()
    )


def lint_actions(
    listed: Sequence[LocatedAction], context: LintContext, *, prepared: bool = False
) -> Linted:
    """When `prepared`, an onCreate action may yet make what is uploaded."""
    has_own_zarf = any(tool.name == "zarf" for tool in context.definition.package.tools)
    calls = frozenset(call.words for each in listed for call in _calls(each.action))
    refused = refusals(calls) if calls and not has_own_zarf else {}
    problems = [
        replace(problem, location=context.locate(*each.path, *keys))
        for each in listed
        for keys, problem in (
            *_errors(each),
            *_of_ssh(each),
            *_warnings(each.action),
            *_unfilled(each.action, context.definition),
            *_refused_calls(each.action, refused),
        )
    ]
    problems += () if prepared else missing_uploads(listed, context)
    return Linted(tuple(problems), outputs=())


def _errors(listed: LocatedAction) -> Iterator[tuple[KeyPath, Problem]]:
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


def _of_ssh(listed: LocatedAction) -> Iterator[tuple[KeyPath, Problem]]:
    action = listed.action
    if not action.ssh:
        return
    if listed.path[1] == "onCreate":
        yield ("ssh",), Problem("onCreate actions cannot use ssh", remedy="Move it to onDeploy.")
    yield from ((("ssh", *path), problem) for path, problem in action.ssh.faults())
    for name in (entry.partition("=")[0] for entry in action.over(listed.defaults).env):
        if not (name.isascii() and name.isidentifier()):
            remedy = "Use letters, digits and underscores."
            yield ("env",), Problem(f"a remote shell cannot export '{name}'", remedy=remedy)
    if any(each.type == "file" for each in action.set_variables):
        summary = "a variable of type `file` cannot name a file on another host"
        yield ("setVariables",), Problem(summary, remedy="Print the file, and drop `type`.")
    if any(hop and "PRIVATE KEY-----" in hop.key for hop in (action.ssh, action.ssh.jump)):
        summary = "a private key would travel in the package"
        remedy = "Write `key: ${{ vars.NAME }}` with a sensitive variable, or use `keyFile`."
        yield ("ssh",), Problem(summary, remedy=remedy)


def _unfilled(action: Action, definition: Definition) -> Iterator[tuple[KeyPath, Problem]]:
    """Find references and tokens, neither of which is filled in within an action."""
    texts = [*action.texts().values(), *action.env, action.dir or ""]
    for text in (*texts, *(each.target for each in action.upload)):
        meant = _ABOUT_TOKENS.sub("", _QUOTED_HEREDOC.sub("", text))
        for found in LOOKALIKE.finditer(text):
            summary = f"{found[0]} is not resolved in an action"
            remedy = "Give it a NAME in the component's `inputs`, and read $ZARF_VAR_NAME."
            # Other programs have templates too, such as Ansible's `{{ values.a }}`.
            is_ours = found["opening"] == "${{" or found["root"] not in ("var", "values")
            is_ours |= found["opening"] == "${" and found["root"] == "values"
            if is_ours and found[0] in meant and meant_reference(found, definition):
                yield (), ToleratedByZarf(summary, remedy=remedy, severity="warning")
            elif found["opening"] == "${{":
                yield (), Problem(summary, remedy=remedy, severity="warning")
        for token in _TOKEN.finditer(text):
            kind = ToleratedByZarf if token[0] in meant else Problem
            summary = f"{token[0]} is not replaced in an action"
            yield (), kind(summary, remedy=f"Read ${token[1]}.", severity="warning")


def _calls(action: Action) -> list[ZarfCall]:
    return [] if action.ssh else list(calls_in(action.cmd))


def _refused_calls(
    action: Action, refused: Mapping[tuple[str, ...], tuple[str, str]]
) -> Iterator[tuple[KeyPath, Problem]]:
    """Name the calls of `./zarf` that dunnage, which answers them, would refuse."""
    for call in (each for each in _calls(action) if each.words in refused):
        cause, remedy = refused[call.words]
        # Its flags may hold a password.
        name = " ".join(takewhile(_is_name, call.words[:3]))
        kind = Problem if call.may_fail else ToleratedByZarf
        summary = f"`./zarf {name or '…'}` would fail in this action"
        yield ("cmd",), kind(summary, cause, remedy, severity="warning")


def _is_name(word: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9-]*", word))


def _warnings(action: Action) -> Iterator[tuple[KeyPath, Problem]]:
    def warning(summary: str, remedy: str) -> Problem:
        return Problem(summary, remedy=remedy, severity="warning")

    if not (action.cmd.strip() or action.wait or action.ssh):
        yield (), warning("the action does nothing", "Give it `cmd` or `wait`.")
    if any(each.value is not None for each in action.set_values):
        remedy = "The command's output is what is set, so print the value."
        yield ("setValues",), warning("'value' has no effect", remedy)
