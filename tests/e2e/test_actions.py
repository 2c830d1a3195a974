import json
import signal

import pytest

from tests.bed.cli import package, root, wait_until, write
from tests.bed.programs import HELM
from tests.e2e.roots import ECHO, lines

pytestmark = pytest.mark.slow


def note(text, **keys):
    return {"cmd": f'echo "{text}" >> log', **keys}


def noting(phase, text=""):
    lists = ("before", "after", "onSuccess", "onFailure")
    return {name: [note(f"{phase}.{name} {text}")] for name in lists}


def component(name, **keys):
    return {"name": name, "required": True, **keys}


def defined(tmp_path, *components, **keys):
    return write(tmp_path / "src", {"zarf.yaml": package(*components, **keys)})


def test_create_deploy_and_remove_in_zarf_s_order(tmp_path, programs, cli):
    programs.require(HELM)
    create, deploy = noting("create"), noting("deploy", "$ZARF_VAR_WHO")
    create["before"].append({"cmd": "cat > made <<'END'\n###ZARF_VAR_TOKEN###\nEND"})
    deploy["defaults"] = {"env": ["A=default", "B=default"]}
    deploy["before"] += [
        {"cmd": "echo s3cret-$((6*7))", "setVariables": [{"name": "TOKEN", "sensitive": True}]},
        {"cmd": """echo '{"port": 80}'""", "setValues": [{"key": ".db", "type": "json"}]},
    ]
    deploy["after"] += [
        {"cmd": 'echo "it is $TF_VAR_token"; cat "$ZARF_TEMP/made" >> log'},
        note("{{ .Values.db.port }} {{ .Constants.TEAM }} $zarf_const_team", template=True),
        note("$A $B $AMBIENT ${BASH_VERSION:+bash}", env=["B=own"], shell={"linux": "bash"}),
        {"cmd": "echo 'a: yq' | ./zarf tools yq .a >> ../log", "dir": "src"},
    ]
    actions = {
        "onCreate": create,
        "onDeploy": deploy,
        "onRemove": noting("remove", "$ZARF_VAR_TOKEN"),
    }
    files = [{"source": "made", "target": "###ZARF_TEMP###/made"}]
    source = defined(
        tmp_path,
        component("app", actions=actions, files=files),
        variables=[{"name": "WHO"}],
        constants=[{"name": "TEAM", "value": "ops"}],
    )
    archive = cli.json("create", source)["path"]
    assert lines(source / "log") == ["create.before", "create.after", "create.onSuccess"]

    plan = cli.json("plan", archive)
    assert plan["total"]["run"] == 9
    assert not (tmp_path / "log").exists()

    done = cli.with_env(AMBIENT="shell")("deploy", archive, "--confirm", "--set", "WHO=me")
    assert "it is (sensitive)" in done.err
    assert lines(tmp_path / "log") == [
        *("deploy.before me", "deploy.after me", "s3cret-42", "80 ops ops"),
        *("default own shell bash", "yq", "deploy.onSuccess me"),
    ]
    (tmp_path / "log").unlink()
    assert "s3cret-42" not in done.text + cli("remove", "demo", "--confirm").text
    removed = [f"remove.{name} s3cret-42" for name in ("before", "after", "onSuccess")]
    assert lines(tmp_path / "log") == removed


def test_a_failure_runs_on_failure_and_stops(tmp_path, cli):
    deploy = noting("deploy", "$ZARF_VAR_SEEN")
    deploy["after"] = [
        {"cmd": "echo early", "setVariables": [{"name": "SEEN"}]},
        {"cmd": "echo the cause >&2; exit 3", "description": "Migrate"},
    ]
    deploy["onFailure"].append({"cmd": "exit 4"})
    remove = noting("remove") | {"before": [{"cmd": "test -e may-go"}]}
    first = component("first", actions={"onDeploy": deploy, "onRemove": remove})
    source = defined(tmp_path, first, component("later", actions={"onDeploy": noting("later")}))

    [problem] = cli.json("deploy", source, "--confirm", code=1)["problems"]
    assert problem["summary"] == "the action 'Migrate' failed: it exited with code 3"
    assert problem["detail"] == "the cause"
    assert "the cause" in problem["location"]["text"]
    assert lines(tmp_path / "log") == ["deploy.before", "deploy.onFailure early"]

    cli("remove", "demo", "--confirm", code=1)
    (tmp_path / "may-go").touch()
    cli("remove", "demo", "--confirm")
    assert lines(tmp_path / "log")[2:] == ["remove.onFailure", "remove.after", "remove.onSuccess"]


def test_an_interrupt_ends_the_action_and_runs_on_failure(tmp_path, cli):
    waiting = {"cmd": "trap 'echo tidied >> log; exit 1' TERM; sleep 600 & touch started; wait"}
    deploy = {"before": [waiting, note("unreached")], "onFailure": [note("failed")]}
    source = defined(tmp_path, component("app", actions={"onDeploy": deploy}))
    process = cli.start("deploy", source, "--confirm")
    wait_until(lambda: (tmp_path / "started").exists() or process.poll(), "the action starts")
    process.send_signal(signal.SIGINT)
    cli.finish(process, code=1)
    assert lines(tmp_path / "log") == ["tidied", "failed"]


def test_preflights_come_first_and_after_sees_terraform_s_outputs(tmp_path, cli, project):
    actions = {"onDeploy": {"before": [note("before")], "after": [note("after $ZARF_VAR_VALUE")]}}
    needs_id = {"cmd": 'test -n "$ZARF_VAR_ID"; echo late preflight >> log'}
    source = project(
        root("infra", inputs={"value": ["a"]}, actions=actions),
        component("late", inputs={"ID": "${{ outputs.infra.id }}"}, preflight=[needs_id]),
        component("early", preflight=[{"cmd": "test -e ready"}, note("early preflight")]),
        files={"infra/main.tf": ECHO},
    )
    archive = cli.json("create", source)["path"]
    failed = cli.json("deploy", archive, "--confirm", code=1)
    assert [node["node"] for node in failed["plan"]["nodes"] if node["deferred"]] == [
        "late/preflight"
    ]
    assert not (tmp_path / "log").exists()

    (tmp_path / "ready").touch()
    cli("deploy", archive, "--confirm")
    assert lines(tmp_path / "log") == ["early preflight", "before", 'after ["a"]', "late preflight"]


def test_actions_reach_the_deploy_s_cluster(tmp_path, cluster):
    namespace = cluster.namespace()
    config = json.loads(cluster.kubectl("config", "view", "--raw", "--flatten", "-o", "json"))
    context, config["current-context"] = config["current-context"], "gone"
    (tmp_path / "config").write_text(json.dumps(config))
    wait = {"kind": "ns", "name": "$ZARF_VAR_NS", "condition": "{.status.phase}=Active"}
    before = [
        {"cmd": "./zarf tools kubectl create namespace $ZARF_VAR_NS"},
        {"wait": {"cluster": wait}, "maxTotalSeconds": 60},
        {"cmd": "zarf tools wait-for resource namespace $ZARF_VAR_NS --timeout 1m"},
    ]
    source = defined(
        tmp_path,
        component("app", actions={"onDeploy": {"before": before}}),
        name=namespace,
        variables=[{"name": "NS", "default": namespace}],
    )
    cli = cluster.cli(tmp_path, KUBECONFIG=tmp_path / "config")
    cli("deploy", source, "--confirm", "--kubeconfig", "config", "--context", context)
    assert namespace in cluster.kubectl("delete", "namespace", namespace, "--wait=false")


def test_lint_and_tools_explain_mistakes(tmp_path, cli):
    actions = {
        "onCreate": {"before": [{"cmd": "date", "setVariables": [{"name": "NOW"}]}]},
        "onDeploy": {"before": [{"cmd": "echo ${{ outputs.net.id }} ${{ github.sha }}"}]},
    }
    problems = cli.json("lint", defined(tmp_path, component("a", actions=actions)), code=1)[
        "problems"
    ]
    assert [(each["severity"], each["summary"]) for each in problems] == [
        ("error", "onCreate actions cannot set variables"),
        ("warning", "${{ outputs.net.id }} is not resolved in an action"),
    ]
    assert "does not support tools monitor" in cli("tools", "k9s", code=1).err
    assert (
        "was not cleared"
        in cli.with_env(DUNNAGE_CACHE=tmp_path)("tools", "clear-cache", code=1).err
    )


def test_a_fetched_tool_is_used_until_the_cache_is_cleared(tmp_path, cli, path_without_engines):
    cli = cli.with_env(PATH=path_without_engines, DUNNAGE_CACHE=tmp_path / "cache")
    cli("tools", "fetch", "yq")
    assert cli("tools", "yq", "-n", "--", "-1").out == "-1\n"
    cli("tools", "clear-cache")
    assert "`dunnage tools fetch yq`" in cli("tools", "yq", "--help", code=1).err
