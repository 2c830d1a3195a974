"""Downloaded modules for the SBOM."""

from __future__ import annotations

import posixpath
import re

from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.hcl.module_address import package_of, redact
from dunnage.kinds.terraform.pack.module_graph import Download

_GETTER = re.compile(r"^\w+::")
_SCHEME_AND_USER = re.compile(r"^(\w+://)?([\w.-]+@)?")
_REF = re.compile(r"[?&]ref=([^&]+)")


def module_ingredient(download: Download, digest: str, commit: str) -> Ingredient:
    """`digest` is that of the packed files, as in the lock file."""
    source = redact(download.source)
    address = _GETTER.sub("", package_of(source)).partition("?")[0]
    name = _SCHEME_AND_USER.sub("", address).removesuffix(".git").rstrip("/")
    if address.startswith(("/", "file://")):  # the builder's directories are nobody's business
        name, address = posixpath.basename(name), ""
    ref = found[1] if (found := _REF.search(source)) else ""
    version = download.version or ref or commit
    sha256 = digest.removeprefix("sha256:") if digest.startswith("sha256:") else ""
    steps = re.split("[/:]", name)
    if commit and steps[0] == "github.com" and len(steps) == 3:
        purl = package_url("github", [step.lower() for step in steps[1:]], commit)
    else:
        from_git = commit and "://" in address
        vcs_url = f"git+{address}@{commit}" if from_git else ""
        purl = package_url("generic", name.split("/"), version, vcs_url=vcs_url)
    return Ingredient(
        role="module",
        name=name,
        version=version,
        sha256=sha256,
        purl=purl,
        source=source if address else "",
        commit=commit,
    )
