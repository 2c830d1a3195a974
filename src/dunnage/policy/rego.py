"""Telling which kind of input each `deny`, `violation` and `warn` rule was written for.

A rule such as `not input.metadata.labels.owner` would fire on a Terraform plan, and conftest has
no way to leave one rule out. So the rules are told apart by the fields of `input` that they read,
themselves or through other rules. A rule that cannot be told runs on both, and conftest alone
decides what it finds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

Input = Literal["terraform-plan", "kubernetes-objects", "whole-plan", "combined"]
Reference = tuple[str, ...]

WHOLE_PLAN_PACKAGE = "dunnage"
_CHECK = re.compile(r"(deny|violation|warn)(_[a-zA-Z0-9]+)*")
_TOKEN = re.compile(r'#[^\n]*|"(?:[^"\\\n]|\\.)*"|`[^`]*`|\w+|:=|\S')
_JOINING = {"as", "contains", "else", "if", "in", "with"}
_LEADING = {*_JOINING, "default", "every", "import", "not", "package", "some"}
_NEVER = "input.__left_out_by_dunnage__"

_ONLY_IN_TERRAFORM = {
    "action_invocations", "deferred_changes", "format_version", "output_changes", "planned_values",
    "prior_state", "relevant_attributes", "resource_changes", "resource_drift", "root_module",
    "terraform_version",
}  # fmt: skip
_IN_TERRAFORM = {
    *_ONLY_IN_TERRAFORM, "applyable", "checks", "complete", "configuration", "errored", "timestamp",
    "variables",
}  # fmt: skip
_IN_EVERY_OBJECT = {"apiVersion", "kind", "metadata", "spec"}
_IN_WHOLE_PLAN = {
    "cluster", "correction", "deployment", "destroy", "hasChanges", "inputs", "nodes", "package",
    "programs", "total",
}  # fmt: skip
# What Gatekeeper, admission webhooks, hosted Terraform services and conftest's HCL parser supply.
_OF_OTHER_TOOLS = {
    "parameters", "plan", "request", "resource", "review", "run", "terraform", "tfplan", "tfrun",
}  # fmt: skip


class _Token(NamedTuple):
    text: str
    start: int
    depth: int


@dataclass(eq=False)
class Rule:
    """One definition of a rule or function."""

    file: str
    line: int
    package: Reference
    head: Reference
    tokens: Sequence[_Token]
    imports: Mapping[str, Reference]
    inputs: set[Input] = field(default_factory=set)
    """For a check, what it is run on."""
    reads: set[str] = field(default_factory=set)
    """For a check, the top-level fields of `input` that it reads."""
    is_helper: bool = False
    """It has a name such as `deny_ports`, and is a constant or serves another check."""

    @property
    def name(self) -> str:
        return ".".join((*self.package, *self.head))

    @cached_property
    def after_head(self) -> list[str]:
        """The tokens outside brackets that follow its name, with any `.field` and `[key]`."""
        words = [each.text for each in self.tokens[1:] if not each.depth]
        while words[:1] in (["."], ["["]):
            words = words[2:]
        return words

    @property
    def form(self) -> str:
        """The token after its head, which tells a set from a value or a function."""
        return "".join(self.after_head[:1])

    @property
    def is_check(self) -> bool:
        return bool(_CHECK.fullmatch(self.tokens[0].text)) and self.form != "("

    @property
    def key(self) -> str:
        """`[` or `.` if its head goes on after the name."""
        return next((each.text for each in self.tokens[1:2] if each.text in ("[", ".")), "")

    @property
    def is_condition(self) -> bool:
        is_true = self.form in ("=", ":=") and self.after_head[1:2] == ["true"]
        return not self.key and (self.form in ("{", "if") or is_true)

    @property
    def emptied(self) -> str:
        """A definition of the same type that finds nothing."""
        head = self.tokens[0].text + f"[{_NEVER}]" * bool(self.key)
        if self.key == "[" and self.form in ("{", ""):  # a set in Rego v0
            return head
        return f"{head} {'contains' if self.form == 'contains' else '='} {_NEVER}"


class Modules:
    """The rules of a policy's Rego files."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._rules = [rule for name, text in files.items() for rule in _rules_in(name, text)]
        self._by_package: dict[Reference, list[Rule]] = {}
        for rule in self._rules:
            self._by_package.setdefault(rule.package, []).append(rule)
        self._references = {rule: set(self._references_in(rule)) for rule in self._rules}
        self._uses = {
            rule: [other for each in found for other in self._named_by(each)]
            for rule, found in self._references.items()
        }
        self.checks = [rule for rule in self._rules if rule.is_check]
        self.data: set[str] = set()
        """The references of the checks, such as `data.ports`, that lead to no rule."""
        for check in self.checks:
            self._classify(check)
        self._mark_helpers()

    def for_input(self, kind: Input) -> dict[str, str]:
        """The files, in which each check for other inputs finds nothing. Lines stay in place.

        A constant or a condition may have a check's name, as `deny_ports` has, and must stay.
        """
        files, running = dict(self._files), [each for each in self.checks if kind in each.inputs]
        kept = {*running, *(rule for each in running for rule in self._used_constants(each))}
        kept.update(each for each in self.checks if each.is_helper and each.is_condition)
        for rule in (each for each in reversed(self.checks) if each not in kept):
            first, last, text = rule.tokens[0], rule.tokens[-1], files[rule.file]
            end = last.start + len(last.text)
            lines = "\n" * text.count("\n", first.start, end)
            files[rule.file] = text[: first.start] + rule.emptied + lines + text[end:]
        return files

    def _mark_helpers(self) -> None:
        used = {other for each in self.checks for other in self._reached(each)[1:]}
        for check in (each for each in self.checks if "_" in each.head[0]):
            is_single = not check.key and check.form != "contains"
            has_body = check.is_condition or "if" in check.after_head
            check.is_helper = is_single and (check in used or not (has_body or self._reads(check)))

    def _reads(self, start: Rule) -> bool:
        """Whether it depends on the input."""
        return any(r[0] == "input" for each in self._reached(start) for r in self._references[each])

    def _reached(self, start: Rule) -> list[Rule]:
        """The rule, and all that it uses, also through others."""
        reached = {start: None}
        for rule in (pending := [start]):
            pending += (each for each in dict.fromkeys(self._uses[rule]) if each not in reached)
            reached |= dict.fromkeys(self._uses[rule])
        return list(reached)

    def _used_constants(self, check: Rule) -> Iterator[Rule]:
        """The rules with a check's name that it uses, and that read no input."""
        return (e for e in self._reached(check)[1:] if e.is_check and not self._reads(e))

    def _classify(self, check: Rule) -> None:
        reached = self._reached(check)
        references = {each for rule in reached for each in self._references[rule]}
        self.data |= {
            ".".join(each[:2])
            for each in references
            if each[0] == "data" and each[1:2] != ("conftest",) and not any(self._named_by(each))
        }
        check.reads = {each[1] for each in references if each[0] == "input" and each[1:]}
        is_on_a_part = check.reads & (_IN_TERRAFORM | _IN_EVERY_OBJECT)
        is_on_the_whole = check.reads & _IN_WHOLE_PLAN or not is_on_a_part
        if check.package[:1] == (WHOLE_PLAN_PACKAGE,) and is_on_the_whole:
            check.inputs = {"whole-plan"}
        elif ("input",) in references:
            words = {token.text.strip('"`') for rule in reached for token in rule.tokens}
            check.inputs = _by_words(words, _by_fields(check.reads))
        else:
            check.inputs = _by_fields(check.reads) if check.reads else {"whole-plan"}

    def _references_in(self, rule: Rule) -> Iterator[Reference]:
        """What a rule reads, as paths that start with `input` or `data`."""
        tokens = rule.tokens
        siblings = {each.head[0] for each in self._by_package[rule.package]}
        pairs = pairwise(tokens)
        local = {one.text for one, after in pairs if one.depth == 1 and after.text == ":="}
        for index, token in enumerate(tokens):
            if not index or tokens[index - 1].text == "." or token.text in local:
                continue
            if token.text in ("input", "data"):
                yield _path_at(tokens, index)
            elif token.text in rule.imports:
                yield (*rule.imports[token.text], *_path_at(tokens, index)[1:])
            elif token.text in siblings:
                yield ("data", *rule.package, *_path_at(tokens, index))

    def _named_by(self, reference: Reference) -> Iterator[Rule]:
        wanted = reference[1:]
        for package, rules in self._by_package.items() if reference[0] == "data" else ():
            if _overlap(package, wanted):
                yield from (each for each in rules if _overlap((*package, *each.head), wanted))


def _by_fields(fields: set[str]) -> set[Input]:
    """Any field may be that of a custom resource, unless it is known to be something else's."""
    found: dict[Input, set[str]] = {
        "terraform-plan": fields & _IN_TERRAFORM,
        "whole-plan": fields & _IN_WHOLE_PLAN,
        "kubernetes-objects": fields - _IN_TERRAFORM - _IN_WHOLE_PLAN - _OF_OTHER_TOOLS,
    }
    return {kind for kind, evidence in found.items() if evidence}


def _by_words(words: set[str], by_fields: set[Input]) -> set[Input]:
    """For a rule that takes `input` as a whole, any word in its code may be a field."""
    if "contents" in words and not by_fields:
        return {"combined"}
    found = by_fields | _by_fields(words & (_ONLY_IN_TERRAFORM | _IN_EVERY_OBJECT))
    if "walk" in words and found:  # a plan has objects too, deep inside its resources
        found.add("terraform-plan")
    return found or {"terraform-plan", "kubernetes-objects"}


def _overlap(one: Reference, other: Reference) -> bool:
    return one[: len(other)] == other[: len(one)]


def _rules_in(file: str, text: str) -> Iterator[Rule]:
    package: Reference = ()
    imports: dict[str, Reference] = {}
    for tokens in _statements(text):
        keyword = tokens[0].text
        if keyword == "package" and tokens[1:]:
            package = _path_at(tokens, 1)
        elif keyword == "import" and tokens[1:]:
            if (path := _path_at(tokens, 1))[0] in ("input", "data"):
                imports[tokens[-1].text if tokens[-2].text == "as" else path[-1]] = path
        else:
            named = takewhile(lambda each: each.text != "[", tokens[keyword == "default" :])
            head = _path_at(list(named) or tokens, 0)
            line = text.count("\n", 0, tokens[0].start) + 1
            yield Rule(file, line, package, head, tokens, imports)


def _statements(text: str) -> Iterator[list[_Token]]:
    """Outside brackets, a name that follows a whole term starts the next statement."""
    tokens: list[_Token] = []
    depth, is_whole = 0, False
    for found in (each for each in _TOKEN.finditer(text) if not each[0].startswith("#")):
        word = found[0]
        is_call = word == "contains" and len(tokens) > 1 and text.startswith("(", found.end())
        if not depth and is_whole and word.isidentifier() and (word not in _JOINING or is_call):
            yield tokens
            tokens = []
        is_field = bool(tokens) and tokens[-1].text == "."
        is_whole = (word[-1].isalnum() or word[-1] in '_"`)]}') and (
            is_field or word not in _LEADING
        )
        depth -= word in (")", "]", "}")
        tokens.append(_Token(word, found.start(), depth))
        depth += word in ("(", "[", "{")
    if tokens:
        yield tokens


def _path_at(tokens: Sequence[_Token], index: int) -> Reference:
    """The name at `index`, with each `.field` and `["field"]` after it."""
    path = [tokens[index].text]
    while True:
        match [each.text for each in tokens[index + 1 : index + 4]]:
            case [".", name, *_]:
                index += 2
            case ["[", name, "]"] if name[0] in '"`':
                index, name = index + 3, name[1:-1]
            case _:
                return tuple(path)
        path.append(name)
