from pathlib import Path
from types import SimpleNamespace

import pytest

from dunnage.kinds.terragrunt.run.read_config_hooks import ReadConfigHooks


def step(verb, unit, *, follows_others=False, its_turn=False):
    places = SimpleNamespace(workspace=Path(unit))
    return SimpleNamespace(
        verb=verb, places=places, follows_others=follows_others, its_turn=its_turn
    )


@pytest.mark.parametrize(
    ("plans", "holds"),
    [
        ([], False),
        ([step("plan", "a"), step("plan", "b")], True),
        ([step("plan", "a", follows_others=True)], False),
        ([step("plan", "a"), step("plan", "b", follows_others=True)], False),
        ([step("plan", "b", follows_others=True), step("plan", "a", its_turn=True)], True),
        ([step("plan-destroy", "a")], True),
        ([step("plan-destroy", "a"), step("plan-destroy", "b")], False),
    ],
)
def test_they_run_again_if_a_unit_of_another_turn_came_between(plans, holds):
    hooks = ReadConfigHooks()
    for each in plans:
        hooks.ran_for(each)
    assert hooks.still_hold_for(step("apply", "a")) == holds
    assert not hooks.still_hold_for(step("plan", "a"))
