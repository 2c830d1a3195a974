"""A few sequences of `make chaos-kubernetes`."""

import pytest

from tests.chaos.kubernetes.sequence import run_sequence

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_plan_is_what_happens(cluster, tmp_path, seed):
    outcome = run_sequence(seed, cluster, tmp_path)
    assert not outcome.failure, outcome.explain()
