"""The commands that render a package with no cluster, and the two that edit its definition."""

import json
import textwrap

import pytest
import yaml

from dunnage.definition.edit import DefinitionFile
from dunnage.errors import DunnageError
from tests.bed.cli import Cli, write
from tests.bed.images import layer_of

POD = """\
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  containers:
    - name: main
      image: %s
      args: [%s]
"""
DEFINITION = """\
# The shop.
kind: ZarfPackageConfig
metadata: {name: shop, version: 1.0.0}
variables:
  - {name: TAG, default: "2"}
  - {name: TOKEN, sensitive: true}
values:
  files: [values.yaml]  # defaults
components:
  - name: web
    required: true
    charts:
      - name: web
        namespace: shop
        localPath: chart
        valuesFiles: [web.yaml]
        values: [{sourcePath: .web, targetPath: .app, excludePaths: [.web.inner]}]
    images:
      # pinned by the platform team
      - HOST/web:1  # the front
      - HOST/unused:1

  # The database.
  - name: db
    manifests:
      - {name: db, files: [db.yaml], template: true}
"""
CHART_SCHEMA = {
    "properties": {
        "app": {
            "required": ["replicas"],
            "properties": {
                "replicas": {"type": "integer", "minimum": 1, "description": "dropped"},
                "other": {"$ref": "#/definitions/other"},
            },
        }
    },
    "definitions": {"other": {}},
}


@pytest.mark.slow
def test_a_package_is_rendered_and_its_definition_updated(tmp_path, programs, oci_registry):
    host = oci_registry.host
    web = oci_registry.put_image("web", "2", layer_of({"a": b"web"}))
    signature = web["digest"].replace(":", "-") + ".sig"
    oci_registry.put_image("web", signature, layer_of({"a": b"signature"}))
    oci_registry.put_image("sidecar", "v1", layer_of({"a": b"sidecar"}))
    arguments = f"--sidecar={host}/sidecar:v1, --other={host}/absent:v1"
    files = {
        "zarf.yaml": DEFINITION.replace("HOST", host),
        "values.yaml": "web: {replicas: 2}\n",
        "web.yaml": f"image: {host}/web:###ZARF_VAR_TAG###\ntoken: '###ZARF_VAR_TOKEN###'\n",
        "db.yaml": POD % ("db", "db:3", "'###ZARF_REGISTRY###', '{{ .State.Git.PushUsername }}'"),
        "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        "chart/values.yaml": "app: {replicas: 1, debug: false, inner: 1}\n",
        "chart/values.schema.json": json.dumps(CHART_SCHEMA),
        "chart/templates/pod.yaml": POD
        % ("'web-{{ .Values.app.replicas }}'", "{{ .Values.image }}", arguments),
    }
    cli = Cli(write(tmp_path / "shop", files))

    assert cli.json("dev", "find-images", "--update") == {
        "web": [f"{host}/sidecar:v1", f"{host}/web:2", f"{host}/web:{signature}"],
        "db": ["db:3"],
    }
    added = f"      - HOST/sidecar:v1\n      - HOST/web:{signature}\n"
    expected = DEFINITION.replace("web:1", "web:2").replace("      - HOST/unused:1\n", added)
    expected += "    images:\n      - db:3\n"
    assert (tmp_path / "shop/zarf.yaml").read_text() == expected.replace("HOST", host)
    [user] = cli.json("dev", "find-images", "--why", "docker.io/library/db:3")["users"]
    assert (user["component"], user["type"], user["name"]) == ("db", "manifest", "db")

    schema = json.loads(cli("dev", "generate-schema", "--update").out)
    assert schema["properties"]["web"]["properties"] == {
        "replicas": {"type": "integer", "minimum": 1},
        "debug": {"type": "boolean"},
    }
    assert json.loads((tmp_path / "shop/values.schema.json").read_text()) == schema
    assert "# defaults\n  schema: values.schema.json\n" in (tmp_path / "shop/zarf.yaml").read_text()
    stale = json.dumps(schema).replace('"boolean"', '"string"')
    (tmp_path / "shop/values.schema.json").write_text(stale)
    assert json.loads(cli("dev", "generate-schema", "--update").out) == schema

    definition = tmp_path / "shop/zarf.yaml"
    definition.write_text(definition.read_text().removesuffix("    images:\n      - db:3\n"))
    archive = cli.json("package", "create", "--skip-sbom")["path"]
    inspect = ["package", "inspect", "manifests", archive]
    objects = list(
        filter(None, yaml.safe_load_all(cli(*inspect, "--set-values=web.replicas=3").out))
    )
    assert [each["metadata"] for each in objects] == [{"name": "web-3"}, {"name": "db"}]
    assert objects[1]["spec"]["containers"][0]["args"] == ["127.0.0.1:31999", "zarf-git-user"]
    assert "does not fit" in cli(*inspect, "--set-values=web.replicas=0", code=1).err
    shown = cli("package", "inspect", "values-files", archive, "--set=TOKEN=hunter2-2,TAG=7")
    assert ("hunter2" in shown.text, "--show-sensitive" in shown.err) == (False, True)
    assert next(yaml.safe_load_all(shown.out))["image"] == f"{host}/web:7"

    mirror = ["package", "mirror-resources", archive, f"--registry-url={host}/copy"]
    assert f"{host}/web:2" in cli.json(*mirror, "--no-img-checksum")["pushed"]
    mirror[-1] = mirror[-1].replace("127.0.0.1", "localhost")
    assert len(cli.json(*mirror)["pushed"]) == 6
    assert oci_registry.digest("copy/web", "2") == web["digest"]


@pytest.mark.parametrize(
    ("before", "items", "after"),
    [
        ("a:\n- x:1 # one\n- y:1 # two\n", [None, "y:2", "z:1"], "a:\n# one\n- y:2 # two\n- z:1\n"),
        ("a: [x:1] # few\nb: 1\n", ["x:1", "y:1"], 'a: ["x:1", "y:1"] # few\nb: 1\n'),
        ("a: # none\r\nb: 1\r\n", ["x:1"], "a: # none\r\n  - x:1\r\nb: 1\r\n"),
        ("b: |\n  é\n\n# end\n", ["x:1"], "b: |\n  é\n\na:\n  - x:1\n# end\n"),
        ("b:\n  c: 1", ["x:1"], "b:\n  c: 1\na:\n  - x:1\n"),
        ("{b: 1}\n", ["x:1"], '{a: ["x:1"], b: 1}\n'),
        ("a:\n- x:1\nb: 1\n", [None], "a:\n  []\nb: 1\n"),
    ],
)
def test_a_list_is_edited_in_place(tmp_path, before, items, after):
    (path := tmp_path / "zarf.yaml").write_bytes(before.encode())
    file = DefinitionFile(path)
    file.set_items(("a",), items)
    file.save()
    assert path.read_bytes().decode() == after


def test_an_edit_that_would_reach_other_keys_is_refused(tmp_path):
    text = """\
        a: &shared
          - x:1
        b: *shared
    """
    (path := tmp_path / "zarf.yaml").write_text(textwrap.dedent(text))
    with pytest.raises(DunnageError, match="anchor"):
        DefinitionFile(path).set_items(("a",), ["x:2"])
