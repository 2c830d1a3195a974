"""The schema for editors takes what dunnage takes, as an editor's YAML reader sees it."""

import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from dunnage.archive.reader import Archive
from dunnage.definition.load import load_definition
from dunnage.protocol.registry import block_models
from scripts import reference
from tests.bed.cli import CHECKOUT, write

SCHEMA = json.loads((reference.FOLDER / "dunnage.schema.json").read_text(encoding="utf-8"))
ZARF = CHECKOUT / "tests" / "fixtures" / "zarf"
AS_PEOPLE_WRITE = """
    x-shared: &shared {required: yes, x-note: 1}
    kind: ZarfPackageConfig
    metadata:
      name: "###ZARF_PKG_TMPL_NAME###"
      version: 1.10
      description:
      yolo: "###ZARF_PKG_TMPL_OFF###"
      x-owner: {team: platform}
    engine: {name: "###ZARF_PKG_TMPL_ENGINE###", version: 1.9}
    tools:
      - {name: jq, source: jq, shasum: "sha256:%s"}
    variables:
      - {name: REPLICAS, default: 3}
    components:
      - name: imported
        import: {path: common}
        terraform: {workspace: blue}
        charts: [{name: web, releaseName: shop}]
      - <<: *shared
        name: 2024
        inputs: {count: "${{ vars.REPLICAS }}", zones: [a, b]}
        runner: {deadlineSeconds: "###ZARF_PKG_TMPL_SECONDS###", resources: {limits: {cpu: 2}}}
        terraform:
          source: network
          env: {DEBUG: true, TOKEN: {secretKeyRef: {name: cloud, key: token}}}
        providesCluster: {kubeconfig: "${{ outputs.imported.kubeconfig }}", init: {git: true}}
        scripts: {before: [date]}
        actions:
          onDeploy:
            after:
              - cmd: hostname
                env: [A=1]
                setVariable: HOST
                ssh: {host: "${{ outputs.imported.address }}", port: 22}
      - {name: ready, providesCluster: {kubeconfig: /k, init: true}, needs: [], files: }
""" % ("AB" * 32)
COMMON = """
    kind: ZarfPackageConfig
    metadata: {name: common}
    components:
      - name: imported
        terraform: {source: .}
        charts: [{name: web, namespace: web, localPath: .}]
"""


def faults(text):
    data = YAML(typ="safe").load(text)
    return [each.json_path for each in Draft202012Validator(SCHEMA).iter_errors(data)]


def test_it_is_a_schema_and_describes_every_key():
    Draft202012Validator.check_schema(SCHEMA)
    for name, block in {"": SCHEMA, **SCHEMA["$defs"]}.items():
        assert [key for key, v in block["properties"].items() if not v.get("description")] == [], (
            name
        )


def test_it_accepts_the_examples_and_what_zarf_built():
    found = [
        path
        for folder in (CHECKOUT / "examples", ZARF)
        for name in ("dunnage.yaml", "zarf.yaml")
        for path in folder.rglob(name)
    ]
    texts = {path: path.read_bytes() for path in found}
    for path in ZARF.glob("*.tar.zst"):
        with Archive(path) as archive:
            texts[path] = archive.definition
    assert len(texts) > len(found) > 5
    assert {path: faults(text) for path, text in texts.items()} == {path: [] for path in texts}


def test_it_accepts_what_dunnage_does(tmp_path):
    write(tmp_path, {"dunnage.yaml": AS_PEOPLE_WRITE, "common/dunnage.yaml": COMMON})
    templates = {"NAME": "shop", "OFF": "false", "ENGINE": "opentofu", "SECONDS": "60"}
    assert load_definition(tmp_path, blocks=block_models(), templates=templates)
    assert faults(AS_PEOPLE_WRITE) == []


@pytest.mark.parametrize(
    ("right", "wrong", "place"),
    [
        ("variables:", "varaibles:", "$"),
        ("version: 1.10", "verison: 1.10", "$.metadata"),
        ("workspace:", "workspce:", "$.components[0].terraform"),
        ("releaseName:", "release_name:", "$.components[0].charts[0]"),
        ("setVariable:", "setVaraible:", "$.components[1].actions"),
        ("name: ready", "name: Ready", "$.components[2].name"),
        ("required: yes", "required: perhaps", "$.components[1].required"),
        ("source: network", "version: 1", "$.components[1].terraform"),
    ],
)
def test_it_rejects_a_mistake(right, wrong, place):
    assert faults(AS_PEOPLE_WRITE.replace(right, wrong)) == [place]
