"""What a differential package in Zarf's form leaves out."""

import json

import pytest

from dunnage.cluster.zarf.differential import without_unchanged
from dunnage.definition.load import load_definition
from dunnage.errors import DunnageError
from dunnage.protocol.registry import block_models

REPO = "https://git.example/shop.git"
FIXED = {
    "images": ["web:1", f"web@sha256:{'0' * 64}"],
    "repos": [f"{REPO}@v1", f"{REPO}@{'a' * 40}"],
}
MOVING = {"images": ["web", "web:stable"], "repos": [REPO, f"{REPO}@refs/heads/main"]}


def package(version, *components):
    listed = [{"name": f"c{index}", **each} for index, each in enumerate(components)]
    metadata = {"name": "shop", "version": version}
    return {"kind": "ZarfPackageConfig", "metadata": metadata, "components": listed}


@pytest.fixture
def definition(tmp_path):
    data = package("2", FIXED, MOVING, {"images": ["web:1", "web:2"]})
    (tmp_path / "zarf.yaml").write_text(json.dumps(data))
    return load_definition(tmp_path, blocks=block_models(), templates={})


def test_only_what_is_new_or_can_move_stays(definition):
    assert without_unchanged(definition, package("1", MOVING, FIXED)).blocks == {
        "c0": {},
        "c1": {key: tuple(names) for key, names in MOVING.items()},
        "c2": {"images": ("web:2",)},
    }


@pytest.mark.parametrize("version", ["2", ""])
def test_the_base_needs_another_version(definition, version):
    with pytest.raises(DunnageError, match="a version of their own"):
        without_unchanged(definition, package(version, FIXED))
