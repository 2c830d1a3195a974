import base64
import json

import pytest
import yaml

import dunnage
from dunnage.cluster.provided import KubeconfigFile, from_credentials, from_files
from dunnage.errors import DunnageError
from tests.bed.cli import package, write

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
PEM64 = base64.b64encode(PEM.encode()).decode()
TWO = {
    "current-context": "b",
    "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in "ab"],
    "clusters": [{"name": n, "cluster": {"server": f"https://{n}.test"}} for n in "ab"],
    "users": [{"name": n, "user": {"token": f"token-of-{n}"}} for n in "ab"],
}


def parts(config):
    assert config["current-context"] == "demo"
    ((cluster,), (user,)) = config["clusters"], config["users"]
    return cluster["cluster"], user["user"]


@pytest.mark.parametrize(
    "value",
    [
        TWO,
        json.dumps(TWO),
        yaml.dump(TWO),
        "\ufeff" + yaml.dump(TWO).replace("\n", "\r\n"),
        base64.encodebytes(yaml.dump(TWO).encode()).decode(),
    ],
)
def test_each_form_of_a_kubeconfig_gives_only_its_chosen_context(value):
    wanted = ({"server": "https://b.test"}, {"token": "token-of-b"})
    assert parts(from_credentials({"kubeconfig": value}, "demo", {})) == wanted
    chosen = from_credentials({"kubeconfig": value, "context": "a"}, "demo", {})
    assert parts(chosen)[1] == {"token": "token-of-a"}


def test_files_beside_a_kubeconfig_are_embedded(tmp_path):
    clusters = [{"name": "b", "cluster": {"server": "https://b", "certificate-authority": "ca"}}]
    write(tmp_path, {"config": TWO | {"clusters": clusters}, "ca": PEM})
    by_path = from_credentials({"kubeconfig": str(tmp_path / "config")}, "demo", {})
    assert parts(by_path)[0] == {"server": "https://b", "certificate-authority-data": PEM64}
    assert from_files([str(tmp_path / "absent"), str(tmp_path / "config")], None, "demo") == by_path


@pytest.mark.parametrize("ca", [PEM, PEM64])
def test_an_endpoint_with_a_carried_plugin(ca, tmp_path):
    plugin = {"command": "aws", "args": ["get", 7], "env": {"A": "b"}, "apiVersion": "v"}
    given = {"endpoint": "10.0.0.1", "ca": ca, "exec": plugin}
    cluster, user = parts(from_credentials(given, "demo", {"aws": tmp_path / "aws"}))
    assert cluster == {"server": "https://10.0.0.1", "certificate-authority-data": PEM64}
    assert (user["exec"]["command"], user["exec"]["args"]) == (str(tmp_path / "aws"), ["get", "7"])


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"kubeconfig": None}, "'kubeconfig' is empty"),
        ({"kubeconfig": "hunter2-secret"}, "neither a kubeconfig nor"),
        ({"kubeconfig": "clusters: [\n hunter2-secret"}, "not valid YAML"),
        ({"kubeconfig": TWO, "context": "c"}, "no context 'c'"),
        ({"endpoint": "x", "ca": "hunter2-secret", "token": "t"}, "'ca' is not PEM"),
        ({"endpoint": "x", "token": ["hunter2-secret"]}, "'token' is not text"),
    ],
)
def test_a_wrong_value_is_named_and_not_shown(given, said):
    with pytest.raises(DunnageError, match=said) as raised:
        from_credentials(given, "demo", {})
    assert "hunter2" not in repr(raised.value.problems)


def test_a_renewed_token_outlasts_the_recorded_one_but_not_a_new_one(tmp_path):
    def with_token(token):
        return from_credentials({"endpoint": "x", "token": token}, "demo", {})

    file = KubeconfigFile(tmp_path)
    file.write(with_token("recorded"))
    file.renew(with_token("renewed"))
    file.write(with_token("recorded"))
    assert file.read() == with_token("renewed")
    file.write(with_token("deployed since"))
    assert file.read() == with_token("deployed since")


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"init": False}, "either 'kubeconfig' or 'endpoint'"),
        ({"kubeconfig": "/k", "token": "t"}, "'token' goes with 'endpoint'"),
        ({"endpoint": "x"}, "one of 'token', 'exec' and 'clientKey'"),
        ({"kubeconfig": "${{ outputs.clster.config }}"}, "no component 'clster'"),
    ],
)
def test_lint_explains_a_wrong_block(tmp_path, block, said):
    write(tmp_path, {"dunnage.yaml": package({"name": "cluster", "providesCluster": block})})
    assert said in "\n".join(each.summary for each in dunnage.lint(tmp_path))
