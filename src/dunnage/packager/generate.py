"""`dev generate`: write the definition of a package that installs one chart."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Unpack

from dunnage.definition.document import dump_yaml
from dunnage.errors import DunnageError
from dunnage.packager.find_images import find_images
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import FetchSettings
from dunnage.protocol.registry import RELEASE_KIND


@explaining_os_errors()
def generate(
    name: str,
    output: StrPath,
    *,
    url: str,
    version: str,
    git_path: str | None = None,
    kube_version: str | None = None,
    **options: Unpack[PackageOptions],
) -> Path:
    """Write `zarf.yaml` with the chart and its images, or else `NAME-zarf.yaml`."""
    files = [Path(output, each) for each in ("zarf.yaml", f"{name}-zarf.yaml")]
    if not (target := next((each for each in files if not each.exists()), None)):
        raise DunnageError(f"{files[1]} exists already", remedy="Choose another directory.")
    chart = {"name": name, "version": version, "namespace": name, "url": url}
    chart |= {"gitPath": git_path} if git_path else {}
    component: dict[str, Any] = {"name": name, "required": True, RELEASE_KIND: [chart]}
    metadata = {"name": name, "version": version}
    data = {"kind": "ZarfPackageConfig", "metadata": metadata, "components": [component]}
    with FetchSettings.of(options).scratch() as scratch:
        (draft := scratch / "zarf.yaml").write_text(dump_yaml(data), "utf-8")
        find_images(draft, kube_version=kube_version, update=True, **options)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(draft.read_bytes())
    return target
