"""The inputs of a component that holds a nested package."""

import pytest

import dunnage
from dunnage.errors import DunnageError
from tests.bed.cli import package, write


def test_a_misspelt_input_does_not_leave_the_default_in_place(tmp_path):
    inner = package(
        {"name": "a", "required": True},
        name="inner",
        variables=[{"name": "REPLICAS", "default": "1"}],
    )

    def create(**inputs):
        held = {"name": "held", "inputs": inputs, "package": {"source": "inner"}}
        write(tmp_path, {"dunnage.yaml": package(held), "inner/dunnage.yaml": inner})
        return dunnage.create(tmp_path, output=tmp_path / "out")

    with pytest.raises(DunnageError, match=r"declares no variable REPLICA\b"):
        create(replica="3")
    assert create(replicas="3", undeclared="a").exists()
