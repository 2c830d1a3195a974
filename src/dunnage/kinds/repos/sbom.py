"""Git repositories for the SBOM."""

from __future__ import annotations

from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.zarf.rewrites import GitUrl
from dunnage.protocol.sbom import Inventory, public_address


def repo_ingredient(url: GitUrl, inventory: Inventory) -> Ingredient:
    def text_of(name: str) -> str:
        with inventory.packed_file(f"repos/{url.folder}/.git/{name}") as file:
            return file.read().decode(errors="replace").strip() if file else ""

    head = text_of("HEAD").removeprefix("ref: ")
    packed = dict(line.partition(" ")[::-2] for line in text_of("packed-refs").splitlines())
    commit = (head and text_of(head)) or packed.get(head, "")
    source, version = public_address(url.remote), url.ref or commit
    vcs_url = f"git+{source}@{commit}" if source and commit else ""
    purl = package_url("generic", [url.name], version, vcs_url=vcs_url)
    return Ingredient(
        role="repo", name=url.name, version=version, purl=purl, source=source, commit=commit
    )
