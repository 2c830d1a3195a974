"""Every problem of a `terraform` component that shows without a network or an engine."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage.disk import real, real_parent
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.hcl.module_address import redact, root_address
from dunnage.kinds.terraform.engine_versions import CLOUD_PLAN, SUPPORTED
from dunnage.kinds.terraform.local_state import local_states
from dunnage.kinds.terraform.pack.downloads.survey import survey_root
from dunnage.kinds.terraform.pack.engine_support import check_requested_version
from dunnage.kinds.terraform.pack.generated import GeneratedFiles
from dunnage.kinds.terraform.pack.interface import backend_of, is_misspelled, variables_of
from dunnage.kinds.terraform.pack.module_graph import suggest_path
from dunnage.kinds.terraform.pack.providers import Needs
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terraform.pack.remote_execution import remote_execution_problems
from dunnage.kinds.terraform.pack.root import Extras, SourceRoot
from dunnage.kinds.terraform.pack.stage import choose_files, file_problems
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.protocol.pack import LintContext, Linted
from dunnage.sources.tools import requested_versions
from dunnage.sources.versions import Constraints


def lint_root(settings: TerraformSettings, context: LintContext) -> Linted:
    problems = [*settings_problems(settings, context), *GeneratedFiles(settings, context).problems]
    outputs = None
    try:
        if root_address(settings.source, settings.version, real(context.definition.folder)):
            problems += Extras(settings, context, None).problems
        else:
            root = read_local_root(settings, context)
            problems += root_problems(root, settings, context)
            problems += Needs((node.module for node in root.graph.nodes), root.engine).problems
            mentions = FileReferences(root.folder, root.graph.nodes)
            problems += mentions.warnings
            code, survey = survey_root(root, settings, context)
            problems += survey.decide(code).problems
            tree = choose_files(root, mentions, settings)
            problems += file_problems(root, mentions, tree, context)
            problems += [
                state_warning(root.origin.show(file), context.component.name, context, "terraform")
                for file in states_of(root, settings)
            ]
            if root.module.files and not root.module.problems:
                outputs = tuple(sorted(root.module.declared("output")))
    except DunnageError as error:
        problems += error.problems
    except OSError as error:
        problems += disk_error(error, context).problems
    return Linted(tuple(dict.fromkeys(problems)), outputs)


def states_of(root: SourceRoot, settings: TerraformSettings) -> list[Path]:
    return local_states(root.folder, backend_of(root.module), settings.model_dump())


def state_warning(file: str, node: str, context: LintContext, key: str) -> Problem:
    name, path = context.definition.package.metadata.name, context.definition.folder / file
    command = shlex.join(["dunnage", "state", "import", name, node, os.path.relpath(path)])
    return Problem(
        f"{file} is state, which is never packed",
        "A first deploy stops, since it would create everything again.",
        f"To adopt what exists, run `{command}` first.",
        context.locate(key, "source"),
        "warning",
    )


def disk_error(error: OSError, context: LintContext, key: str = "terraform") -> DunnageError:
    return DunnageError(
        f"cannot use {error.filename or 'a file of this component'}: {error.strerror}",
        remedy="Check the path, its permissions and the free space.",
        location=context.locate(key, "source"),
    )


def read_local_root(
    settings: TerraformSettings, context: LintContext, own: Iterable[Path] = ()
) -> SourceRoot:
    folder = real(context.definition.folder / settings.source)
    extras = Extras(settings, context, folder, own)
    source = redact(settings.source)
    if folder.is_file():
        summary, remedy = f"the source {source} is a file", "Name the directory that holds it."
    elif not folder.is_dir():
        summary = f"the source directory {source} does not exist"
        remedy = suggest_path(folder, "directories there")
    elif reason := extras.origin.exclusions.reason(folder):
        summary = f"the source directory {source} is not packed: {reason}"
        remedy = "Move the module, or stop excluding it."
    else:
        return SourceRoot(folder, extras.origin, extras, settings, context)
    missing = Problem(summary, "", remedy, context.locate("terraform", "source"))
    raise DunnageError.of([missing, *extras.problems])


def settings_problems(
    settings: TerraformSettings, context: LintContext, key: str = "terraform"
) -> Iterator[Problem]:
    try:
        check_requested_version(settings.engine or context.definition.package.engine)
    except DunnageError as error:
        own = context.locate(key, "engine")
        place = own if settings.engine else context.definition.locate("engine")
        yield from error.about(location=place).problems
    tools = [tool.name for tool in context.definition.package.tools]
    for index, file in enumerate(settings.workspace_files):
        if file.tool is not None and file.tool not in tools:
            yield Problem(
                f"the package bundles no tool '{file.tool}'",
                remedy=f"{suggest(file.tool, tools, noun='tools')} Add one under `tools`.",
                location=context.locate("terraform", "workspaceFiles", index, "tool"),
            )
    for index, pattern in enumerate(settings.retry.errors if settings.retry else ()):
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            yield Problem(
                f"this is not a regular expression: {error}",
                remedy="Put a backslash before brackets and other signs that are meant as text.",
                location=context.locate(key, "retry", "errors", index),
            )


def root_problems(
    root: SourceRoot, settings: TerraformSettings, context: LintContext
) -> list[Problem]:
    """For a root that has been read, whether from the user's directory or from a download."""
    problems = [*root.graph.problems, *root.extras.problems, *root.value_problems]
    problems += [*root.lock_problems, *root.collisions, *_target_problems(root, settings, context)]
    if settings.version and not root.origin.package:
        summary = "'version' is for a registry address, and this source is a directory"
        problems.append(Problem(summary, "", "Remove it.", context.locate("terraform", "version")))
    if root.module.problems:
        return problems  # what the root module declares is not known in full
    if not root.module.files:
        return [_no_code(root, settings, context), *problems]
    if settings.backend and not settings.backend.type and not backend_of(root.module):
        problems.append(
            Problem(
                "the backend has no type, and the module declares none",
                remedy="Add one, such as `type: s3`.",
                location=context.locate("terraform", "backend"),
            )
        )
    problems += backend_problems(root, settings, context)
    return [*problems, *_undeclared_inputs(root, context), *_unsupplied(root, settings, context)]


def backend_problems(
    root: SourceRoot, settings: TerraformSettings, context: LintContext, version: str = ""
) -> Iterator[Problem]:
    """`version` is the engine's, once that is fetched."""
    declared = backend_of(root.module)
    backend_type = declared.type if declared else None
    location = context.locate("terraform", "source")
    for file, terraform in root.module.blocks("terraform"):
        for block in (*terraform.nested("backend"), *terraform.nested("cloud")):
            location = file.locate(block.start)
    if settings.backend and settings.backend.type:
        backend_type, location = settings.backend.type, context.locate("terraform", "backend")
    saves = True
    if backend_type == "cloud":
        engine = settings.engine or context.definition.package.engine
        versions = Constraints(version) if version else requested_versions(engine)
        saves = not versions.ends_before((*SUPPORTED[engine.name].flags[f"{CLOUD_PLAN} -out"], 0))
    return remote_execution_problems(
        backend_type, settings.env, settings.pass_env, location, saves_cloud_plans=saves
    )


def _no_code(root: SourceRoot, settings: TerraformSettings, context: LintContext) -> Problem:
    below = sorted({path.parent.name for path in root.folder.glob("*/*.tf")})
    if any(root.folder.glob("*.tofu")) and root.engine == "terraform":
        remedy = "It has .tofu files, which only OpenTofu reads: set `engine.name` to opentofu."
    elif below:
        remedy = f"These directories in it have some: {', '.join(below[:10])}."
    else:
        remedy = "Name the directory of a root module, and check .dunnageignore."
    summary = f"there are no .tf files in {redact(settings.source)}"
    return Problem(summary, "", remedy, context.locate("terraform", "source"))


def _target_problems(
    root: SourceRoot, settings: TerraformSettings, context: LintContext
) -> Iterator[Problem]:
    for listed in root.extras.includes if root.origin.package else ():
        if not root.origin.holds(root.include_target(listed)):
            summary = f"{listed.written} would lie outside the downloaded module"
            yield Problem(summary, "", "Place it with `workspaceFiles` instead.", listed.location)
    sources = {index: listed.path for index, listed in root.extras.placed}
    for index, file in enumerate(settings.workspace_files):
        target = real_parent(root.folder / file.target)
        location = context.locate("terraform", "workspaceFiles", index, "target")
        if not root.origin.holds(target):
            summary = f"{file.target} is outside the downloaded module"
            yield Problem(summary, "", "Choose a place within it.", location)
        elif target.is_dir() and not (index in sources and sources[index].is_dir()):
            yield Problem(f"{file.target} is a directory", "", "Add the file's name.", location)
        elif any(folder.is_file() for folder in target.parents):
            summary = f"{file.target} leads through a file"
            yield Problem(summary, "", "Choose a place in a directory.", location)


def _undeclared_inputs(root: SourceRoot, context: LintContext) -> Iterator[Problem]:
    declared = root.module.variables
    component = context.component
    blocks = context.definition.blocks.get(component.name, {})
    has_actions = "actions" in blocks or getattr(component, "actions", None)
    for name in component.inputs:
        if name not in declared:
            yield Problem(
                f"the root module declares no variable '{name}'",
                "Only this component's actions will see it." if has_actions else "",
                suggest(name, declared, noun="variables"),
                context.locate("inputs", name),
                "warning"
                if has_actions and not is_misspelled(name, declared, context)
                else "error",
            )


def _unsupplied(
    root: SourceRoot, settings: TerraformSettings, context: LintContext
) -> Iterator[Problem]:
    if root.value_problems or not all(root.var_file_entries):
        return  # the file that could not be read may hold the value
    zarf_variables = {variable.name for variable in context.definition.package.variables}
    for name, variable in variables_of(root.module).items():
        supplied = (
            name in context.component.inputs
            or name in root.assigned
            or any(name in file.body.attributes for _, file in root.var_files)
            or f"TF_VAR_{name}" in settings.env
            or any(fnmatchcase(f"TF_VAR_{name}", pattern) for pattern in settings.pass_env)
            or name.upper() in zarf_variables
        )
        if variable.required and not supplied:
            yield Problem(
                f"nothing gives the required variable '{name}' a value",
                remedy=f"Add it to the `inputs` of '{context.component.name}', "
                f"or deploy with --set {name.upper()}=VALUE.",
                location=variable.location,
                severity="warning",
            )
