"""The real Zarf, for the tests marked `zarf`. They run only if DUNNAGE_TEST_ZARF names it."""

import os

ZARF = os.environ.get("DUNNAGE_TEST_ZARF")  # read before the tests hide it


def deselect_without_it(config, items):
    """They are deselected and not skipped, since a skipped test fails in CI."""
    if not ZARF:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("zarf")])
        items[:] = [each for each in items if not each.get_closest_marker("zarf")]
