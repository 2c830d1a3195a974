"""Nothing that reaches a namespace holds a login that can push."""

import base64
import json
from types import SimpleNamespace

import pytest

from dunnage.cluster.pods.namespace import registry_secret
from dunnage.cluster.zarf.state import GIT_URL, ZarfState, secret
from dunnage.cluster_init.settings import InitSettings, problems_of
from dunnage.cluster_init.zarf_state import draft_state
from dunnage.errors import DunnageError
from dunnage.webhook import argo
from dunnage.webhook.cluster_settings import Site

PASSWORD = "can-overwrite"
SHARED = {"pushUsername": "ci", "pushPassword": PASSWORD}
SHARED |= {"pullUsername": "ci", "pullPassword": PASSWORD}
EXTERNAL = {
    "registryInfo": SHARED | {"address": "registry.example"},
    "gitServer": SHARED | {"address": "https://git.example"},
}
INTERNAL = {
    "registryInfo": SHARED | {"address": "127.0.0.1:31999", "port": 31999},
    "gitServer": SHARED | {"address": GIT_URL, "pullUsername": "reader"},
}


def nowhere(*_):
    return None


def drafted(recorded, **settings):
    """What init would record in a cluster that it initialised before."""
    stored = secret("zarf-state", "zarf", {"state": json.dumps(recorded)})
    stored["metadata"]["annotations"] = {"dunnage.dev/written": "git registry"}
    cluster = SimpleNamespace(get=lambda *_: stored)
    return draft_state(cluster, InitSettings.model_validate(settings), nowhere).after


def test_a_recorded_push_login_reaches_no_secret():
    state = ZarfState.model_validate(EXTERNAL)
    secrets = [*state.pull_secrets("shop"), registry_secret(state, "shop")]
    for url in ("oci://example.org/chart", "https://example.org/app.git"):
        secrets.append(secret("repo", "argocd", {"url": url, "password": "of-the-origin"}))
        argo.repository_secret(secrets[-1], None, Site(state.registry, state.git))
    held = b" ".join(base64.b64decode(v) for each in secrets for v in each["data"].values())
    for text in (PASSWORD.encode(), base64.b64encode(f"ci:{PASSWORD}".encode()), b"of-the-origin"):
        assert text not in held
    assert all(map(state.is_withheld, state.pull_secrets("shop")))
    assert state.registry.push_password == PASSWORD
    for token in ("ZARF_REGISTRY_AUTH_PULL", "ZARF_GIT_AUTH_PULL"):
        with pytest.raises(DunnageError, match="would be the push password"):
            state.check_token(token)


def test_init_replaces_a_recorded_pull_login_that_can_push():
    for server in map(drafted(EXTERNAL).get, EXTERNAL):
        assert (server["pullUsername"], server["pullPassword"]) == ("", "")
    after = drafted(INTERNAL)
    for server in after.values():
        assert server["pullUsername"] != server["pushUsername"] == "ci"
        assert server["pullPassword"] not in ("", PASSWORD)
        assert server["pushPassword"] == PASSWORD
    assert drafted(after) == after


def test_init_refuses_a_pull_login_that_is_the_push_login():
    given = {"url": "registry.example"} | SHARED | {"pullUsername": "other"}
    (problem,) = problems_of(InitSettings.model_validate({"registry": given}), nowhere)
    assert "registry.pullPassword is the push user's too" in problem.summary

    given = {"url": "registry.example", "pullUsername": "other", "pullPassword": PASSWORD}
    with pytest.raises(DunnageError, match="pullPassword is the push user's too"):
        drafted(EXTERNAL, registry=given, updateCredentials=True)
    with pytest.raises(DunnageError, match="pullUsername is the push user's too"):
        drafted({"registryInfo": EXTERNAL["registryInfo"]}, git={"pullUsername": "Zarf-Git-User"})
