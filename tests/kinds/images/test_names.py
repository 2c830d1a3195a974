"""The checksums here are those that Zarf computes for the same names."""

import pytest

from dunnage.cluster.zarf.rewrites import (
    parse_git_url,
    pushed_names,
    rewrite_git_url,
    rewrite_image,
)
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError
from dunnage.protocol.pinning import overridden

DIGEST = f"sha256:{'ab' * 32}"


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("nginx", "library/nginx:latest-zarf-3793515731"),
        ("index.docker.io/nginx:1.27", "library/nginx:1.27-zarf-3793515731"),
        ("ghcr.io/stefanprodan/podinfo:6", "stefanprodan/podinfo:6-zarf-2985051089"),
        (f"team/app:1@{DIGEST}", f"team/app@{DIGEST}"),
        ("far.example/mirror/app:1", "app:1"),
    ],
)
def test_rewritten_images(image, expected):
    assert rewrite_image("far.example/mirror", image) == f"far.example/mirror/{expected}"


def test_an_image_is_pushed_only_to_the_clusters_registry():
    names = pushed_names("far.example:5000", parse_image("far.example/app:1"))
    assert {name.host for name in names} == {"far.example:5000"}
    assert names[-1].tag == "1"


@pytest.mark.parametrize(
    "text", ["", "Nginx", "a b", "a:", "a@sha256:12", "https://u:secret@a.io/b", "u:secret@a.io/b"]
)
def test_bad_image_names(text):
    with pytest.raises(DunnageError, match="is not the name of an image") as refused:
        parse_image(text)
    assert "secret" not in str(refused.value)


def test_the_longest_override_wins():
    overrides = {"docker.io": "a.example", "docker.io/library": "b.example/hub"}
    found = [str(overridden(parse_image(each), overrides)) for each in ("x", "y/x", "q.io/x")]
    assert found == ["b.example/hub/x:latest", "a.example/y/x:latest", "q.io/x:latest"]


@pytest.mark.parametrize(
    ("url", "folder", "name"),
    [
        ("https://github.com/zarf-dev/zarf.git", "zarf-3457133088", "zarf-4156197301.git"),
        (
            "https://github.com/zarf-dev/zarf.git@refs/tags/v0.16.0",
            "zarf-2360044954",
            "zarf-4156197301.git",
        ),
        ("ssh://ghcr.io/stefanprodan/podinfo@6.0.0", "podinfo-1350532569", "podinfo-2985051089"),
        (
            "https://me0515@dev.azure.com/me0515/zarf-public-test/_git/zarf-public-test",
            "zarf-public-test-612413317",
            "zarf-public-test-2170732467",
        ),
    ],
)
def test_rewritten_repositories(url, folder, name):
    assert parse_git_url(url).folder == folder
    assert rewrite_git_url("https://far.example", "me", url) == f"https://far.example/me/{name}"
