"""The order of `make test`, whose workers each take the next group of tests when they are free.

A group is a file, or all the tests that take turns on one cluster. Those clusters come first, and
end with their last test. The shared one starts late, since it lasts to the end.
"""

from collections import defaultdict

import pytest

_TAKING_TURNS = ("prepared", "bare")
# A worker that began one of these last would keep the others waiting.
_LONG = (
    *("test_aws_platform", "test_full_stack", "test_kit", "test_bootstrap"),
    *("test_drift", "test_jobs", "test_charts", "test_providing", "test_layers", "test_targets"),
    *("test_comparer", "test_sequences", "test_terragrunt_oracle", "test_downloads"),
    *("test_day_two", "test_policies", "test_beside_zarf", "test_aimed_changes"),
)


def _grouping(config):
    return getattr(config.option, "loadgroup", False)  # xdist sets it in its workers


def arrange(config, items):
    if not _grouping(config):
        return
    groups = defaultdict(list)
    for item in items:
        own = (name for name in _TAKING_TURNS if name in item.fixturenames)
        name = next(own, item.path.stem)
        item.add_marker(pytest.mark.xdist_group(name))
        groups[name].append(item)
    items[:] = [item for _, group in sorted(groups.items(), key=_place) for item in group]


def _place(named):
    name, group = named
    if name in _TAKING_TURNS:
        return (0, _TAKING_TURNS.index(name))
    length = _LONG.index(name) if name in _LONG else len(_LONG)
    # The stores' tests ask for the cluster only once they run.
    if any("cluster" in item.fixturenames or item.path.parent.name == "state" for item in group):
        return (2, length)
    return (1, length)


def is_last_with(fixture, item):
    users = [each for each in item.session.items if fixture in each.fixturenames]
    return _grouping(item.config) and users[-1:] == [item]
