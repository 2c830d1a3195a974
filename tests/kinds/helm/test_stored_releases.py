"""Reading Helm's revisions, and changing what Helm sees of one."""

import base64
import json

import pytest

from dunnage.cluster.documents import load_objects
from dunnage.cluster.objects import name_of
from dunnage.kinds.helm.releases import HelmRevision, History
from dunnage.kinds.helm.stand_ins import with_stand_ins, without_stand_ins
from tests.bed.cluster_objects import named
from tests.kinds.helm.charts import config_map

LIST = json.dumps(
    {"apiVersion": "v1", "kind": "List", "items": [named("v1", "A", n) for n in "bcd"]}
)
TEXT = config_map("a", text="|\n    one\n    ---\n    two", breaks='"\\u2028\\r"')


@pytest.mark.parametrize("start", ["", "---\n# Source: a.yaml\n"])
@pytest.mark.parametrize("hidden", ["", "a", "b", "ae", "abcde"])
def test_helm_sees_the_stand_ins_and_the_manifest_comes_back_exactly(start, hidden):
    manifest = f"{start}{TEXT}---\n{LIST}\n--- # last\n{config_map('e')}"

    def hide(objects):
        return [each for each in objects if name_of(each) not in hidden]

    shown = with_stand_ins(manifest, hide, [named("v1", "A", "x"), named("v1", "A", "y")])

    assert [*map(name_of, load_objects(shown, ""))] == [n for n in "abcdexy" if n not in hidden]
    assert without_stand_ins(shown) == manifest
    assert with_stand_ins(shown, list) == manifest


def revision(status):
    status, _, description = status.partition(":")
    data = json.dumps({"info": {"description": description}}).encode()
    packed = base64.b64encode(base64.b64encode(data)).decode()
    return HelmRevision({"metadata": {"labels": {"status": status}}, "data": {"release": packed}})


@pytest.mark.parametrize(
    ("statuses", "installed", "unfinished"),
    [
        ((), False, 0),
        (("failed", "pending-install"), False, 2),
        (("failed", "deployed"), True, 0),
        (("deployed", "failed", "pending-rollback"), True, 2),
        (("superseded", "superseded", "failed"), True, 1),
        (("superseded", "uninstalled"), False, 0),
        (("superseded", "superseded:superseded by new release", "failed"), False, 1),
    ],
)
def test_a_release_is_installed_once_a_revision_of_its_present_life_succeeded(
    statuses, installed, unfinished
):
    history = History(tuple(map(revision, statuses)))
    assert (history.installed, len(history.unfinished)) == (installed, unfinished)
