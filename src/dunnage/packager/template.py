"""`dev template`: make a definition from a Go template whose delimiters are `[[` and `]]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from dunnage import disk
from dunnage.archive.zarf_versions import ZARF_VERSION
from dunnage.definition.document import parse_documents
from dunnage.definition.value_types import typed
from dunnage.definition.values import merge_values, read_values_file
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.packager.settings import FetchSettings
from dunnage.sources.builtin_tools import helper_for_building
from dunnage.templating import go_templates

_SUFFIX = ".tpl.yaml"
_ACTION_OR_BRACE = re.compile(r"""(?s)\[\[((?:"(?:\\.|[^"\\])*"|`[^`]*`|.)*?)\]\]|\{""")


@explaining_os_errors()
def template(
    path: StrPath,
    given: Mapping[str, Any],
    values_file: StrPath | None = None,
    **options: Unpack[Options],
) -> Path:
    """Render `NAME.tpl.yaml`, or a directory's `zarf.tpl.yaml`, to `NAME.gen.yaml`."""
    source = Path(path, f"zarf{_SUFFIX}") if Path(path).is_dir() else Path(path)
    if not source.name.endswith(_SUFFIX):
        raise DunnageError(f"{source} is not a template", remedy=f"Its name must end in {_SUFFIX}.")
    settings = FetchSettings.of(options)
    values = merge_values(read_values_file(Path(values_file)).data if values_file else {}, given)
    data = typed(values, None, lambda _: set()) | {"cli": {"version": ZARF_VERSION}}
    # The braces of the file's own text stay, for the templates that a deploy renders.
    text = _ACTION_OR_BRACE.sub(
        lambda found: '{{"{"}}' if found[1] is None else f"{{{{{found[1]}}}}}",
        disk.read_text(source),
    )
    helm = helper_for_building("helm", settings.emit)
    rendered = go_templates.render(
        {str(source): text}, data, helm=helm, tmpdir=settings.temp_root()
    )
    target = source.with_name(source.name.removesuffix(_SUFFIX) + ".gen.yaml")
    parse_documents(rendered[str(source)], str(target))  # which explains what is not YAML
    with disk.replacing(target, mode=0o644) as file:
        file.write(rendered[str(source)].encode())
    return target
