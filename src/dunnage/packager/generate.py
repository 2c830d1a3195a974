"""`dev generate`: write the definition of a package that installs one chart."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage.definition.document import dump_yaml
from dunnage.definition.one_chart import for_one_chart
from dunnage.errors import DunnageError
from dunnage.packager.find_images import find_images
from dunnage.packager.options import BuildOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import FetchSettings


@explaining_os_errors()
def generate(
    name: str,
    output: StrPath,
    *,
    url: str,
    version: str,
    git_path: str | None = None,
    kube_version: str | None = None,
    **options: Unpack[BuildOptions],
) -> Path:
    """Write `zarf.yaml` with the chart and its images, or else `NAME-zarf.yaml`."""
    files = [Path(output, each) for each in ("zarf.yaml", f"{name}-zarf.yaml")]
    if not (target := next((each for each in files if not each.exists()), None)):
        raise DunnageError(f"{files[1]} exists already", remedy="Choose another directory.")
    with FetchSettings.of(options).scratch() as scratch:
        (draft := scratch / "zarf.yaml").write_text(
            dump_yaml(for_one_chart(name, url, version, git_path)), "utf-8"
        )
        find_images(draft, kube_version=kube_version, update=True, **options)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(draft.read_bytes())
    return target
