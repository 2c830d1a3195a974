"""The variables that a nested package inherits from the outer one, and those that it exports."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dunnage.definition.references import Reference
from dunnage.definition.resolve import Found, NotKnownYet, Scope
from dunnage.definition.variables import VariableValue, file_variables
from dunnage.deployment.variable_mentions import mentions_in_files, mentions_in_settings
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree

if TYPE_CHECKING:
    from dunnage.deployment.session import Session


def inherited_variables(tree: PackageTree, outer: Scope) -> dict[str, str]:
    """Each variable that a package inherits, with the name that it has in the outer package."""
    names = sorted({*outer.variables, *outer.unknown}, key=lambda name: ("." in name, name))
    return {own: name for name in names if (own := tree.inherited_as(name))}


def inherited_text(tree: PackageTree, name: str, variable: VariableValue) -> str:
    """A package that declares `type: file` reads the file itself, so it gets the path."""
    takes_path = variable.path and name in file_variables(tree.package.definition, ())
    return str(variable.path) if takes_path else variable.value


def inherited_names(tree: PackageTree) -> set[str]:
    """The outer package's variables that give one which this package declares or overrides with."""
    names = {each.name for each in tree.package.definition.package.variables}
    names.update(tree.nesting.override_variables if tree.nesting else ())
    for inner in filter(None, map(tree.inner, tree.components.values())):
        names |= inherited_names(inner)
    return {source for name in names for source in tree.inherited_from(name)}


def plainly_inherited(outer: PackageTree) -> set[str]:
    """The variables that nested packages take from `outer`, and that none declares sensitive."""
    inner = filter(None, map(outer.inner, outer.components.values()))
    declared = (v for tree in outer.with_inner() for v in tree.package.definition.package.variables)
    sensitive = {each.name for each in declared if each.sensitive}
    names = {name for tree in inner for name in inherited_names(tree)}
    return {name for name in names if name.rpartition(".")[2] not in sensitive}


def reads_inherited(tree: PackageTree, name: str, session: Session) -> bool:
    """Whether a nested package gets the outer package's variable, and may make use of it."""
    if not (tree.outer and (own := tree.inherited_as(name))):
        return False
    declared = {each.name for each in tree.outer.package.definition.package.variables}
    if own in declared or name in inherited_names(tree):
        return True
    written = tree.package.definition.document.data["components"]
    return mentions_in_settings(written).has_variable(own) or any(
        mentions_in_files(tree, component, session).has_variable(own)
        for component in tree.components
    )


def exporter_of(tree: PackageTree, reference: Reference) -> PackageTree | None:
    """The nested package whose exported variable a reference in `tree` names, if it names one."""
    holder = tree.components.get(str(reference.path[0])) if reference.root == "outputs" else None
    inner = tree.inner(holder) if holder else None
    return inner if inner and inner.nesting and reference.path[1] in inner.nesting.exports else None


def exported(tree: PackageTree, scope: Scope | None, reference: Reference) -> Found:
    """The exported variable. `scope` is None if the package is neither selected nor deployed."""
    component, name = tree.prefix.rstrip("/"), str(reference.path[1])
    if scope is None:
        raise DunnageError(
            f"{reference} needs {component}, which is neither selected nor deployed",
            remedy=f"Select {component} too, or deploy it first.",
        )
    if name in scope.unknown:
        raise NotKnownYet(scope.unknown[name])
    variables = tree.package.definition.package.variables
    declared = {each.name: VariableValue(value="") for each in variables}
    if not (variable := scope.variables.get(name, declared.get(name))):
        raise DunnageError(
            f"{reference} has no value: no action of {component} has set {name}",
            remedy="Select the component that sets it, with 'package.components'.",
        )
    return Found(variable.value, reference.path[2:], variable.sensitive, is_variable=True)
