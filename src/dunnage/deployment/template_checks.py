"""Refusing, before any change, a Go template that cannot be parsed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from dunnage.archive.component_tar import ComponentTar
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.protocol.capabilities import HasTemplates
from dunnage.protocol.registry import kind_named
from dunnage.state.records import Desired, NodeRecord


def check_templates(resolver: Resolver) -> None:
    """Check a deploy, after `prepare`, with what its removal will render unless Zarf would not."""
    session, problems = resolver.session, list[Problem]()
    for node in resolver.nodes.values():
        if not isinstance(kind := kind_named(node.kind), HasTemplates):
            continue
        tar = node.tree.package.component_tar(node.component.name)
        held = tar if tar and session.content.has(tar.digest) else None
        found = [*kind.templates_in_part(node.part.settings, ComponentTar(session.content, held))]
        if not session.settings.acts_as_zarf(resolver.package):
            found += kind.templates_to_remove(node.part.settings)
        if found:
            problems += _syntax_errors(session, node.name, resolver.resolve(node).desired, found)
    raise_errors(problems)


def check_templates_to_remove(session: Session, records: Sequence[NodeRecord]) -> None:
    problems: list[Problem] = []
    for record in records:
        if isinstance(kind := kind_named(record.kind), HasTemplates):
            found = kind.templates_to_remove(record.desired.settings)
            problems += _syntax_errors(session, record.name, record.desired, found)
    raise_errors(problems)


def _syntax_errors(
    session: Session, node: str, desired: Desired, templates: Iterable[tuple[str, str]]
) -> Iterator[Problem]:
    helm = next((each for each in desired.tools if each.name == "helm"), None)
    if not (helm and (texts := dict(templates))):
        return
    from dunnage.templating.go_templates import check_syntax

    program = session.content.folder(helm.files, helm.links) / helm.executable
    try:
        check_syntax(texts, helm=program, tmpdir=session.settings.opening.temp_root())
    except DunnageError as error:
        yield from error.about(node=node).problems
