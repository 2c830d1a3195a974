"""Source files in zarf.dev/v1beta1."""

import pytest

import dunnage
from dunnage.definition.load import load_definition
from dunnage.errors import DunnageError
from dunnage.protocol.registry import block_models
from tests.bed.cli import write

HEAD = "apiVersion: zarf.dev/v1beta1\nkind: ZarfPackageConfig\nmetadata: {name: demo}\n"
CONFIG = "apiVersion: zarf.dev/v1beta1\nkind: ZarfComponentConfig\nmetadata: {name: part}\n"
ALPHA = "kind: ZarfPackageConfig\nmetadata: {name: old}\n"
DIGEST = "sha256:" + "a" * 64


def load(folder, files, **options):
    return load_definition(write(folder, files), blocks=block_models(), templates={}, **options)


def test_each_key_means_what_it_does_in_v1alpha1(tmp_path):
    beta = f"""\
apiVersion: zarf.dev/v1beta1
kind: ZarfPackageConfig
metadata:
  name: demo
  preventNamespaceOverride: true
  annotations: {{metadata.vendor: us, team: web}}
components:
- name: a
  target: {{os: linux}}
  selector: {{architecture: amd64}}
  images: [{{name: "nginx:1"}}]
  repositories:
  - {{url: "ssh://git@example.org/a.git@old", ref: {{branch: main}}}}
  - {{url: "https://example.org/b.git", ref: {{tag: "1.10"}}}}
  files: [{{source: a, destination: b, checksum: "{DIGEST}", enableTemplating: true}}]
  manifests: [{{name: m, skipWait: true, kustomize: {{files: [k], enablePlugins: true}}}}]
  charts:
  - name: r
    namespace: n
    helmRepository: {{name: x, url: "https://example.org", version: 1.0.0}}
    skipSchemaValidation: true
    valuesFiles: [{{path: t, enableTemplating: true}}, {{path: v}}]
  - {{name: t, namespace: n, git: {{url: "https://example.org/c.git", ref: {{tag: v1}}}}}}
  - {{name: b, namespace: n, git: {{url: "https://example.org/c.git", ref: {{branch: x}}}}}}
  - {{name: d, namespace: n, oci: {{url: "oci://example.org/c", ref: {{digest: "{DIGEST}"}}}}}}
  actions:
    onDeploy: {{defaults: {{retries: 2}}, onSuccess: [{{cmd: "true", silent: true}}]}}
- {{name: b, optional: true}}
- {{name: c, selector: {{flavor: other}}}}
"""
    alpha = f"""\
kind: ZarfPackageConfig
metadata: {{name: demo, allowNamespaceOverride: false, vendor: us, annotations: {{team: web}}}}
components:
- name: a
  required: true
  only: {{localOS: linux, cluster: {{architecture: amd64}}}}
  images: ["nginx:1"]
  repos: ["ssh://git@example.org/a.git@refs/heads/main", "https://example.org/b.git@1.10"]
  files: [{{source: a, target: b, shasum: "{DIGEST}", template: true}}]
  manifests: [{{name: m, noWait: true, kustomizations: [k], enableKustomizePlugins: true}}]
  charts:
  - {{name: r, namespace: n, repoName: x, url: "https://example.org", version: 1.0.0,
     schemaValidation: false, valuesFiles: [v], templatedValuesFiles: [t]}}
  - {{name: t, namespace: n, url: "https://example.org/c.git", version: v1}}
  - {{name: b, namespace: n, url: "https://example.org/c.git@refs/heads/x"}}
  - {{name: d, namespace: n, url: "oci://example.org/c@{DIGEST}"}}
  actions: {{onDeploy: {{defaults: {{maxRetries: 2}}, onSuccess: [{{cmd: "true", mute: true}}]}}}}
- name: b
"""
    ours, wanted = (load(tmp_path, {"zarf.yaml": e}, architecture="amd64") for e in (beta, alpha))
    assert (ours.package, ours.blocks) == (wanted.package, wanted.blocks)


def test_imports_choose_a_variant_and_merge(tmp_path):
    files = {
        "zarf.yaml": HEAD + """\
values: {files: [own.yaml]}
components:
- name: app
  import: {local: [{path: parts/red.yaml}, {path: parts/blue.yaml}]}
  charts: [{name: web, local: {path: chart}, valuesFiles: [{path: last.yaml}]}]
""",
        "parts/red.yaml": CONFIG + "component: {selector: {flavor: red}}",
        "parts/blue.yaml": CONFIG + """\
values: {files: [blue-values.yaml], schema: s.json}
component:
  selector: {flavor: blue}
  import: {local: [{path: deep/base.yaml}]}
  actions: {onCreate: {before: [{cmd: make}]}}
""",
        "parts/deep/base.yaml": CONFIG + """\
values: {files: [v.yaml]}
component:
  charts:
  - {name: web, namespace: n, oci: {url: "oci://example.org/w", ref: {tag: "1"}},
     valuesFiles: [{path: first.yaml}]}
""",
    }  # fmt: skip
    found = load(tmp_path, files, flavor="blue")
    (chart,) = found.blocks["app"]["charts"]
    assert (chart.local_path, chart.url, chart.namespace) == ("chart", "", "n")
    assert chart.values_files == ("parts/deep/first.yaml", "last.yaml")
    assert found.package.values.files == ("parts/deep/v.yaml", "parts/blue-values.yaml", "own.yaml")
    assert [path for path, _ in found.imported_schemas] == ["parts/s.json"]
    assert (
        found.document.data["components"][0]["actions"]["onCreate"]["before"][0]["dir"] == "parts"
    )
    assert found.locate_in("app", "charts", 0, "namespace").file.endswith("base.yaml")
    with pytest.raises(DunnageError, match="0 of the imported files"):
        load(tmp_path, files)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("required: true", "unknown key 'required'"),
        ("files: [{source: a}]", "'destination' is missing"),
        ("files: [{source: a, destination: b, checksum: 'md5:0'}]", "'checksum' is not valid"),
        ("images: [nginx]", "must be a mapping"),
        ("charts: [{name: a, namespace: b}]", "exactly one source"),
        ("repositories: [{url: a, ref: {tag: a, branch: b}}]", "exactly one of 'tag'"),
        ("import: {remote: [{url: 'oci://a'}]}", "'import.remote'"),
        ("import: {local: [{path: zarf.yaml}]}", "cycle"),
        ("import: {local: [{path: absent.yaml}]}", "absent.yaml"),
        ("files: [{source: absent, destination: b}]", "does not exist"),
        ("service: registry", "init packages"),
    ],
)
def test_an_error_names_the_users_own_line_and_key(tmp_path, line, said):
    write(tmp_path, {"zarf.yaml": f"{HEAD}components:\n- name: a\n  {line}\n"})
    with pytest.raises(DunnageError) as refused:
        dunnage.create(tmp_path, output=tmp_path)
    problem = refused.value.problems[0]
    assert (said in problem.summary, problem.location.line) == (True, 6), problem


def test_a_file_with_both_versions_serves_each(tmp_path):
    both = f"{ALPHA}components: [{{name: a}}]\n---\n{HEAD}components: [{{name: b}}]\n"
    assert list(load(tmp_path / "both", {"zarf.yaml": both}).blocks) == ["b"]
    importer = {"zarf.yaml": ALPHA + "components: [{name: a, import: {path: both}}]"}
    assert list(load(tmp_path, importer).blocks) == ["a"]
    with pytest.raises(DunnageError, match="cannot import"):
        load(tmp_path, importer | {"both/zarf.yaml": HEAD + "components: [{name: a}]"})


def test_it_builds_and_deploys(tmp_path):
    text = f"{HEAD}components:\n- name: a\n  files: [{{source: in, destination: {tmp_path}/out}}]\n"
    write(tmp_path, {"zarf.yaml": text, "in": "cargo"})
    dunnage.deploy(dunnage.create(tmp_path, output=tmp_path, skip_sbom=True), confirm=True)
    assert (tmp_path / "out").read_text() == "cargo"
