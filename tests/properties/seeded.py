"""The same few examples on every run. FUZZ=N runs N times as many, and FUZZ_SEED picks others."""

import os

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st

FACTOR = int(os.environ.get("FUZZ") or 1)
SEED = int(os.environ.get("FUZZ_SEED") or 0)


def examples(count):
    chosen = settings(
        max_examples=count * FACTOR,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return (lambda test: seed(SEED)(chosen(test))) if SEED else chosen


def text_of(*pieces, max_size=8):
    """Text in which these pieces meet far more often than by chance."""
    any_character = st.characters(exclude_categories=["Cs"])
    return st.lists(st.sampled_from(pieces) | any_character, max_size=max_size).map("".join)


AWKWARD = text_of(
    *("$", "${", "${{", "}}", "}", "%", "%{", "{{", "\\", '"', "'", "\n", "\r\n", " ", "\t", "#"),
    *("${{ vars.A }}", "###ZARF_VAR_A###", "###ZARF_VAR_B###", "EOT", ": ", "- ", "no", "1.10"),
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=6,
)
