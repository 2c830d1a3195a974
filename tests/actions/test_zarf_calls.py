"""`lint` names the calls of `./zarf` that would fail, and packages carry what the others run."""

import pytest

import dunnage
from dunnage.actions.settings import Action
from dunnage.kinds.actions.lint import helpers_used
from dunnage.kinds.actions.settings import in_preflight
from dunnage.kinds.actions.zarf_calls import calls_in
from tests.bed.cli import package, write


@pytest.mark.parametrize(
    ("script", "calls"),
    [
        ("./zarf tools k get ns zarf -o name | wc -l", ["tools k get ns zarf -o name"]),
        ('A="$(./zarf version)"; zarf say 2>/dev/null', ["version", "say"]),
        ("./zarf tools \\\n  monitor # later", ["tools monitor"]),
        ("./zarf connect $(cat 'a b') {{ .Values.a }}", ["connect $_ $_"]),
        ('echo "now run ./zarf tools monitor"\n# ./zarf say', []),
        ('echo "at $(./zarf say)"', ["say"]),
        ("sh -c './zarf say' && kubectl -n zarf get pods", ["say"]),
        ("cat <<EOF\n./zarf say\nEOF\n../zarf say", []),
        ("./zarf say it's", ["say it"]),
    ],
)
def test_calls_are_found_where_the_shell_would_run_them(script, calls):
    assert [" ".join(each.words) for each in calls_in(script)] == calls


def test_lint_asks_the_real_commands(tmp_path):
    working = [
        "./zarf tools registry version",
        "./zarf --log-level $LEVEL t r --insecure ls a/b --full-ref",
        "./zarf tools registry login -u a --password-stdin example.org",
        "./zarf tools kubectl --anything",
        "./zarf tools $TOOL run",
        "./zarf package deploy $PKG --confirm --set A=1 $FLAGS",
        "./zarf tools wait-for deployment web available -n web --no-progress",
        "./zarf tools --help",
    ]
    failing = {
        "./zarf tools k9s": "tools k9s",
        "./zarf tools registry mutate a": "tools registry mutate",
        "./zarf package deploy a.tar --no-such-flag=hunter2": "package deploy",
        "./zarf init --injector-port 1": "init",
    }
    scripts = [*working, *failing, "./zarf say || true"]
    actions = {"onDeploy": {"before": [{"cmd": each} for each in scripts]}}
    write(tmp_path, {"zarf.yaml": package({"name": "a", "required": True, "actions": actions})})
    problems = dunnage.lint(tmp_path)
    assert [(each.severity, each.summary.split("`")[1]) for each in problems] == [
        *(("error", f"./zarf {name}") for name in failing.values()),
        ("warning", "./zarf say"),
    ]
    assert "hunter2" not in "".join(each.summary + each.detail for each in problems)
    assert {each.severity for each in dunnage.lint(tmp_path, zarf_spelling=True)} == {"warning"}


@pytest.mark.parametrize(
    ("script", "programs"),
    [
        ("./zarf tools registry ls a; ./zarf t k get pods", {"crane", "kubectl"}),
        ("./zarf --no-color -l warn tools sbom scan .", {"syft"}),
        ("./zarf tools registry prune --confirm", set()),
        ("./zarf tools get-creds registry", set()),
    ],
)
def test_a_package_needs_the_programs_behind_its_calls(script, programs):
    assert helpers_used(in_preflight((Action(cmd=script),))) == programs
