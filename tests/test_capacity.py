import os

import pytest

from dunnage import host
from dunnage.deployment.settings import RunSettings
from dunnage.host import Capacity, within_cgroups
from tests.bed.cli import write

GIB = 1 << 30
V1 = "4:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/\n0::/"


@pytest.mark.parametrize(
    ("cores", "gibibytes", "engines"),
    [(1, 64, 2), (2, 64, 4), (64, 256, 10), (16, 7.7, 7), (16, 2, 2), (16, 0.5, 1)],
)
def test_engines_fit_the_cores_and_the_memory(cores, gibibytes, engines):
    assert Capacity(cores, int(gibibytes * GIB)).engines == engines


@pytest.mark.parametrize(
    ("groups", "limits", "cores", "gibibytes"),
    [
        (None, {}, 16, 64),
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, 16, 64),
        ("0::/", {"memory.max": 3 * GIB, "cpu.max": "150000 100000"}, 2, 3),
        ("0::/", {"memory.max": 99 * GIB, "cpu.max": "9900000 100000"}, 16, 64),
        ("0::/a/b", {"a/b/memory.max": 8 * GIB, "a/memory.max": 2 * GIB}, 16, 2),
        ("0::/a", {"a/memory.high": 4 * GIB, "a/cpu.max": "10000 100000"}, 1, 4),
        ("0::/a", {"other/memory.max": GIB}, 16, 64),
        (V1, {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 100000}, 16, 64),
        (V1, {"cpu/job/cpu.cfs_quota_us": 300000, "cpu/job/cpu.cfs_period_us": 100000}, 3, 64),
        (V1, {"memory/job/memory.limit_in_bytes": 9223372036854771712}, 16, 64),
        (V1, {"memory/memory.limit_in_bytes": 5 * GIB}, 16, 5),  # as Docker mounts it
    ],
)
def test_the_tightest_cgroup_counts(tmp_path, groups, limits, cores, gibibytes):
    write(tmp_path, {"proc/self/cgroup": groups} if groups else {})
    write(tmp_path / "sys/fs/cgroup", {name: f"{text}\n" for name, text in limits.items()})
    assert within_cgroups(Capacity(16, 64 * GIB), tmp_path) == (cores, gibibytes * GIB)


def test_affinity_lowers_the_default_and_the_option_overrides_it():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert host.measure_capacity().cores == 1
        assert RunSettings.of({}).parallel <= 2
        assert RunSettings.of({"parallel": 30}).parallel == 30
    finally:
        os.sched_setaffinity(0, allowed)
