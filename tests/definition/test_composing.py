"""Imports, flavors and migrations, down to the data that the kinds are given."""

import json
from typing import Any

import pytest

from dunnage import host
from dunnage.definition.checks import check_definition
from dunnage.definition.load import load_definition
from dunnage.definition.selection import left_out
from dunnage.definition.values_schema import misfits, packaged_schema
from dunnage.errors import DunnageError
from tests.bed.cli import package, write

BLOCKS = dict.fromkeys(
    ("actions", "charts", "files", "images", "manifests", "package", "repos", "terraform"), Any
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(files, templates=None, **options):
        write(tmp_path, files)
        here = tmp_path.relative_to(tmp_path)
        return load_definition(here, blocks=BLOCKS, templates=templates or {}, **options)

    return load


def importing(path, name="web", **keys):
    return {"name": name, "import": {"path": path}, **keys}


def test_zarfs_keys_merge_and_rebase_through_two_levels(load):
    base = {
        "name": "base",
        "description": "from the base",
        "required": True,
        "stateAccess": ["gitCredentials"],
        "files": [{"source": "a.txt"}, {"source": "https://example.test/b"}, {"source": "/c"}],
        "images": ["one"],
        "charts": [{"name": "c", "namespace": "x", "localPath": "chart", "valuesFiles": ["v"]}],
        "manifests": [{"name": "m", "kustomizations": ["overlay", "example.test/remote?ref=1"]}],
        "actions": {
            "onCreate": {
                "defaults": {"dir": "tools"},
                "before": [{"cmd": "a"}, {"cmd": "b", "dir": ""}],
            },
            "onDeploy": {
                "defaults": {"mute": True},
                "after": [{"cmd": "###ZARF_COMPONENT_NAME###"}],
            },
        },
    }
    own = importing(
        "lib/middle.yaml",
        images=["two"],
        charts=[
            {"name": "c", "namespace": "y", "valuesFiles": ["w"], "noWait": True},
            {"name": "d"},
        ],
        manifests=[{"name": "m", "files": ["f"]}],
        actions={"onDeploy": {"after": [{"cmd": "last"}]}},
    )
    definition = load(
        {
            "zarf.yaml": package(
                own, variables=[{"name": "A", "default": "top"}], values={"files": ["./top.yaml"]}
            ),
            "lib/middle.yaml": package({"name": "web", "import": {"path": "b", "name": "base"}}),
            "lib/b/zarf.yaml": package(
                base,
                importing("nowhere", "unused"),
                variables=[{"name": "A", "default": "base"}, {"name": "B"}],
                values={"files": ["low.yaml", "../../top.yaml"]},
            ),
            "lib/b/overlay/kustomization.yaml": "",
        }
    )
    (web,) = definition.package.components
    assert (web.required, web.description) == (False, "from the base")
    assert web.state_access == ("gitCredentials",)
    assert definition.blocks["web"] == {
        "files": [
            {"source": "lib/b/a.txt"},
            {"source": "https://example.test/b"},
            {"source": "/c"},
        ],
        "images": ["one", "two"],
        "charts": [
            {
                "name": "c",
                "namespace": "y",
                "localPath": "lib/b/chart",
                "valuesFiles": ["lib/b/v", "w"],
            },
            {"name": "d"},
        ],
        "manifests": [
            {
                "name": "m",
                "kustomizations": ["lib/b/overlay", "example.test/remote?ref=1"],
                "files": ["f"],
            }
        ],
        "actions": {
            "onCreate": {
                "before": [{"cmd": "a", "dir": "lib/b/tools"}, {"cmd": "b", "dir": "lib/b"}]
            },
            "onDeploy": {"after": [{"cmd": "web"}, {"cmd": "last"}]},
        },
    }
    assert [(v.name, v.default) for v in definition.package.variables] == [
        ("A", "top"),
        ("B", None),
    ]
    assert definition.package.values.files == ("lib/b/low.yaml", "top.yaml")
    assert [each.summary.split()[0] for each in definition.warnings] == ["'noWait'"]
    places = [definition.locate_in("web", "images", index) for index in (0, 1)]
    assert [(each.file, each.text) for each in places] == [
        ("lib/b/zarf.yaml", "- one"),
        ("zarf.yaml", "- two"),
    ]


def test_our_own_keys_merge_and_rebase(load):
    terraform = {
        "source": "modules/aws/vpc",
        "varFiles": ["in-root.tfvars", "beside.tfvars"],
        "include": ["policies/*.json"],
        "env": {"A": "1", "B": "2"},
        "backend": {"type": "s3", "config": {"bucket": "b"}},
    }
    net = {"name": "net", "layer": "infra", "needs": ["gone"], "movedFrom": "old"}
    library = package(
        net | {"inputs": {"zones": ["a"], "size": 1}, "terraform": terraform},
        {"name": "remote", "terraform": {"source": "acme/vpc/aws"}},
        {"name": "app", "package": {"source": "app"}},
        engine={"name": "terraform", "source": "t.zip", "shasum": "0" * 64},
    )
    override = {"env": {"B": ""}, "backend": {"type": "pg"}, "varFiles": ["mine.tfvars"]}
    definition = load(
        {
            "zarf.yaml": package(
                importing("lib", "net", needs=[], inputs={"zones": ["b"]}, terraform=override),
                importing("lib", "remote"),
                importing("lib", "app"),
            ),
            "lib/dunnage.yaml": library,
            "lib/modules/aws/vpc/in-root.tfvars": "",
            "lib/beside.tfvars": "",
        }
    )
    net = definition.package.components[0]
    assert (net.layer, net.needs, net.moved_from) == ("infra", (), None)
    assert net.inputs == {"zones": ["b"], "size": 1}
    assert definition.blocks["net"]["terraform"] == {
        "source": "./lib/modules/aws/vpc",
        "varFiles": ["in-root.tfvars", "lib/beside.tfvars", "mine.tfvars"],
        "include": ["lib/policies/*.json"],
        "env": {"A": "1", "B": ""},
        "backend": {"type": "pg"},
        "engine": {"name": "terraform", "source": "lib/t.zip", "shasum": "0" * 64},
    }
    assert definition.blocks["remote"]["terraform"]["source"] == "acme/vpc/aws"
    assert definition.blocks["app"]["package"]["source"] == "lib/app"


@pytest.mark.parametrize(
    ("own", "theirs", "message", "file"),
    [
        (importing("lib"), [importing("..")], "cycle: zarf.yaml -> lib/zarf.yaml -> zarf", "lib/"),
        (importing("lib"), [{"name": "webb"}], "Did you mean 'webb'", ""),
        (importing("lib"), [{"name": "web"}] * 2, "has 2 components", ""),
        (importing("lib"), [{"name": "web", "only": {"flavor": "x"}}], "has 0 components", ""),
        (importing("lib"), [{"name": "web", "imagez": []}], "unknown key 'imagez'", "lib/"),
        (importing("lib", imagez=["x"]), [{"name": "web"}], "unknown key 'imagez'", ""),
        (importing("gone"), [], "gone does not exist", ""),
        (importing("/lib"), [], "cannot be absolute", ""),
        (importing("###ZARF_PKG_TMPL_X###"), [], "cannot hold a package template", ""),
        ({"name": "web", "import": {"url": "https://r.test/x"}}, [], "OCI registry", ""),
        ({"name": "web", "import": "lib"}, [], "must be a mapping", ""),
        ({"name": "web", "only": {"cluster": {"architecture": "amd46"}}}, [], "amd64 or", ""),
        ({"name": "web", "only": {"flavor": "slim"}}, [], "The flavors are: slim", ""),
        ({"name": "web", "scripts": {"befor": ["x"]}}, [], "Did you mean 'before'", ""),
        (
            importing("lib", only={"localOS": "linux"}),
            [{"name": "web", "only": {"localOS": "linux"}}],
            "set both",
            "",
        ),
    ],
)
def test_faults_name_their_file_and_line(load, own, theirs, message, file):
    with pytest.raises(DunnageError, match=message) as caught:
        load({"zarf.yaml": package(own), "lib/zarf.yaml": package(*theirs)})
    location = caught.value.problems[0].location
    assert (location.file, bool(location.line)) == (f"{file}zarf.yaml", True)


def test_flavor_and_architecture_choose_before_templates_are_asked_for(load):
    def variant(flavor, architecture):
        only = {"flavor": flavor, "cluster": {"architecture": architecture}}
        image = f"###ZARF_PKG_TMPL_{flavor.upper()}###-###ZARF_PKG_ARCH###"
        return {"name": "web", "only": only, "images": [image]}

    files = {
        "zarf.yaml": package(importing("lib")),
        "lib/zarf.yaml": package(
            variant("a", "amd64"), variant("a", "arm64"), variant("b", "arm64")
        ),
    }
    definition = load(files, flavor="a", architecture="arm64", ask={"A": "asked"}.__getitem__)
    assert definition.blocks["web"]["images"] == ["asked-arm64"]
    assert (definition.package.build.flavor, definition.warnings) == ("a", ())


def test_deprecated_keys_migrate_with_a_warning(load):
    component = {
        "name": "old",
        "scripts": {"retry": True, "timeoutSeconds": 5, "prepare": ["p"], "after": ["a"]},
        "actions": {"onDeploy": {"after": [{"cmd": "first", "setVariable": "X"}]}},
    }
    definition = load({"zarf.yaml": package(component)})
    defaults = {"mute": True, "maxTotalSeconds": 5, "maxRetries": 10_000}
    assert definition.blocks["old"]["actions"] == {
        "onCreate": {"defaults": defaults, "before": [{"cmd": "p"}]},
        "onDeploy": {
            "defaults": defaults,
            "after": [{"cmd": "first", "setVariables": [{"name": "X"}]}, {"cmd": "a"}],
        },
    }
    assert [each.location.text for each in definition.warnings] == ["scripts:", "setVariable: X"]


def test_another_systems_components_are_left_out_and_leave_their_group(load):
    other = "windows" if host.operating_system() != "windows" else "linux"
    components = [
        {"name": "core", "required": True},
        {"name": "needed", "required": True, "only": {"localOS": other}},
        {"name": "theirs", "group": "g", "default": True, "only": {"localOS": other}},
        {"name": "ours", "group": "g"},
    ]
    model = load({"zarf.yaml": package(*components)}).package
    elsewhere = dict.fromkeys(("needed", "theirs"), f"only for {other}")
    assert left_out(model, [], []) == elsewhere | {"ours": "optional"}
    assert left_out(model, ["*"], []) == elsewhere


def test_yolo_forbids_what_needs_an_initialised_cluster(load):
    data = package({"name": "a", "images": ["x"], "only": {"cluster": {"distros": ["k3s"]}}})
    data["metadata"]["yolo"] = True
    problems = check_definition(load({"zarf.yaml": data}))
    assert [each.location.text for each in problems] == ["images:", "cluster:"]


def test_schemas_merge_and_never_show_a_value(load):
    top = {"properties": {"db": {"properties": {"port": {"type": "integer"}}}}, "required": ["db"]}
    password = {"type": "string", "pattern": "^[[:digit:]]+$", "enum": ["1"], "maxLength": 2}
    fields = {"port": {"type": "string"}, "password": password}
    low = {"properties": {"db": {"properties": fields}}, "required": ["zone"]}
    files = {
        "zarf.yaml": package(importing("lib"), values={"schema": "s.json"}),
        "s.json": json.dumps(top),
        "lib/zarf.yaml": package({"name": "web"}, values={"schema": "s.json"}),
        "lib/s.json": json.dumps(low),
    }
    schema = packaged_schema(load(files))
    assert misfits(schema, {"db": {"port": 1, "password": "1"}, "zone": "a"}) == []
    assert misfits(schema, {}, whole=False) == []
    problems = misfits(schema, {"db": {"port": "hunter2", "password": "hunter2"}})
    text = "\n".join(map(str, problems))
    assert (len(problems), "hunter2" in text) == (5, False)
    assert all(word in text for word in ("db.port", "db.password", "'zone' is a required"))
    with pytest.raises(DunnageError, match="would not travel"):
        packaged_schema(load({"lib/s.json": '{"$ref": "other.json"}'}))
