"""What `--changed` compares of a chart or a manifest."""

from dunnage.archive.component_tar import ComponentTar
from dunnage.archive.content_store import ContentStore
from dunnage.archive.tarball import pack_folder
from dunnage.kinds.helm.code_digest import digest_of_files
from dunnage.kinds.helm.settings import Chart, Manifest
from tests.bed.cli import write


def test_a_charts_digest_covers_its_own_files_alone(tmp_path):
    patches = [{"path": "patch.yaml"}]
    entries = {
        "a": Chart(name="a", namespace="n", localPath="a", valuesFiles=["v"], patches=patches),
        "b": Chart(name="b", namespace="n", localPath="b"),
        "m": Manifest(name="m", files=["f"], kustomizations=["k"]),
    }
    owners = {"charts/a.tgz": "a", "values/a-0": "a", "patches/chart-a-0.yaml": "a"}
    owners |= {"charts/b.tgz": "b", "manifests/m-0.yaml": "m"}
    owners |= {"manifests/kustomization-m-0.yaml": "m"}
    content = ContentStore(tmp_path / "content")

    def digests(edited=None):
        folder = write(tmp_path / "files", {name: f"{name == edited}" for name in owners})
        tar = ComponentTar(content, pack_folder(folder, "web", content))
        return {name: digest_of_files(each, tar) for name, each in entries.items()}

    before = digests()
    for name, owner in owners.items():
        assert [each for each, digest in digests(name).items() if digest != before[each]] == [owner]
