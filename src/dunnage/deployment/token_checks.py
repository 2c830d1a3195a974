"""Refusing, before a deploy plans, the tokens and references that would be deployed as text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dunnage.archive.component_tar import ComponentTar
from dunnage.definition.lookalikes import misspelled_references
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.errors import Problem, raise_errors
from dunnage.protocol.capabilities import UsesTokens
from dunnage.protocol.registry import kind_named, referring_keys
from dunnage.protocol.tokens import TokenUse


def check_tokens(resolver: Resolver) -> None:
    """Refuse unknown tokens, after `prepare`. Under Zarf's spelling they stay, as in Zarf."""
    if not resolver.session.settings.acts_as_zarf(resolver.package):
        raise_errors(_unfilled_text(resolver))


def check_module_tokens(resolver: Resolver) -> None:
    """Refuse unknown tokens in modules, before `prepare` reports them as missing values."""
    problems = []
    for node in (each for each in resolver.nodes.values() if each.part.tokens):
        scope, package = resolver.scopes.of(node), node.tree.package.definition.package
        variables = {*scope.variables, *scope.unknown, *map(str.upper, node.component.inputs)}
        variables.update(each.name for each in package.variables)
        for use in (TokenUse.of(*each) for each in node.part.tokens.items()):
            known = scope.constants.keys() if use.is_constant else variables
            if use.name not in known:
                problems.append(replace(use.as_unknown(known), node=node.owner))
    raise_errors(problems)


def _unfilled_text(resolver: Resolver) -> Iterator[Problem]:
    """What is deployed so already may stay."""
    record = resolver.session.ledger.record
    if not (record and record.package.digest == resolver.package.digest):
        for tree in resolver.graph.trees:
            yield from misspelled_references(tree.package.definition, referring_keys())
    for node in resolver.nodes.values():
        found = (replace(each, node=node.owner) for each in _unknown_tokens(resolver, node))
        yield from dict.fromkeys(found)


def _unknown_tokens(resolver: Resolver, node: Node) -> Iterator[Problem]:
    kind = kind_named(node.kind)
    content, tar = resolver.session.content, node.tree.package.component_tar(node.component.name)
    if not (isinstance(kind, UsesTokens) and tar and content.has(tar.digest)):
        return
    if not (uses := list(kind.tokens_in_part(node.part.settings, ComponentTar(content, tar)))):
        return
    resolved = resolver.resolve(node, with_tools=False)
    variables, constants = (
        {*resolved.desired.variables, *resolved.unknown},
        resolved.desired.constants,
    )
    before = node.previous.desired if node.previous else None
    for use in uses:
        if use.misspelled:
            if use.name in {*variables, *constants} and not (before and before.content == tar):
                yield use.as_misspelled(is_constant=use.name not in variables)
            continue
        known = constants if use.is_constant else variables
        if use.name in known:
            continue
        had = before and (before.constants if use.is_constant else before.variables)
        if not (before and before.content == tar and use.name not in (had or ())):
            yield use.as_unknown(known)
