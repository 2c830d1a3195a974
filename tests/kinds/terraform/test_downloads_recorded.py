"""What `create` fetches for the code, and what it keeps of each answer."""

import json
import tempfile
from pathlib import Path

import pytest

from dunnage import host
from dunnage.errors import DunnageError
from dunnage.events import Warned
from dunnage.kinds.terraform.pack.downloads.bundle import DownloadBundler
from dunnage.kinds.terraform.pack.downloads.survey import survey_root
from dunnage.kinds.terraform.pack.lint import read_local_root
from dunnage.oci.credentials import Login
from dunnage.oci.options import RegistryOptions
from dunnage.packager.find_images import find_images
from dunnage.protocol.pack import PackContext
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import LockFile
from tests.bed.images import descriptor_of
from tests.bed.proxy import Proxy
from tests.bed.registry import Reply, sha256, tar_of
from tests.kinds.terraform.packing_bench import Bench

POD = """
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: web, image: "{{ .Values.image }}:{{ .Values.tag | default .Chart.Version }}"}]
"""


class Site:
    """One server under any name that ends in .test, and a root module that downloads from it."""

    def __init__(self, registry, folder):
        self.server, self.bench, self.port = registry, Bench(folder), registry.host.split(":")[1]
        self.url, self.other = (f"https://{name}.test:{self.port}" for name in ("a", "b"))
        self.lock_file = self.bench.folder / "dunnage.lock"

    def add_chart(self, version):
        own = f"apiVersion: v2\nname: web\nversion: {version}\n"
        files = {"Chart.yaml": own, "values.yaml": "image: r.test/web", "templates/pod.yaml": POD}
        archive = tar_of({f"web/{name}": text for name, text in files.items()})
        self.server.add_file(f"/files/web-{version}.tgz", archive)
        return archive

    def add_index(self, *versions, base="../files"):
        entries = [{"version": v, "urls": [f"{base}/web-{v}.tgz?sig=hunter2"]} for v in versions]
        self.server.add_json("/charts/index.yaml", {"entries": {"web": entries, "other": []}})

    def bundle(self, code, **block):
        self.bench.write({"root/main.tf": code})
        settings, *rest = self.bench.load(block)
        scratch, lock = Path(tempfile.mkdtemp(dir=self.bench.base)), LockFile.read(self.lock_file)
        self.events = []
        fetcher = Fetcher(
            cache=host.cache_folder(), scratch=scratch, lock=lock, emit=self.events.append
        )
        options = RegistryOptions(insecure_skip_tls_verify=True)
        self.context = context = PackContext(
            *rest, scratch, scratch, fetcher, (), (), fetching=options
        )
        root = read_local_root(settings, context)
        self.served = DownloadBundler(*survey_root(root, settings, context), context).bundle()
        lock.write(self.lock_file)
        return self.served

    def body(self, url):
        digest = self.served.response_to(url).body.digest
        return self.context.fetcher.content.path(digest).read_bytes()


@pytest.fixture
def site(registry, tmp_path, monkeypatch):
    with Proxy("http") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        yield Site(registry, tmp_path)


def test_a_file_is_kept_under_its_first_address_and_held_to_the_lock(site):
    moved = (("Location", f"{site.other}/cdn?signature=hunter2"),)
    headers = (("Content-Type", "text/yaml"), ("X-Version", "7"), ("Set-Cookie", "hunter2"))
    site.server.replies |= {
        "/x": Reply(status=302, headers=moved),
        "/cdn": Reply(b"a", 200, headers),
    }
    code = f"""
        data "http" "a" {{ url = "{site.url}/x?ref=v1" }}
        data "http" "b" {{ url = "{site.url}/up" }}
        output "v" {{ value = data.http.a.response_headers["X-Version"] }}
    """
    live = [{"live": "data.http.b"}, {"live": "https://elsewhere.test/hook/hunter2"}]
    served = site.bundle(code, downloads=live)
    [response] = served.responses
    assert response.headers == {"content-type": "text/yaml", "x-version": "7"}
    assert response.for_provider
    assert site.body(f"{site.url}/x?ref=v1") == b"a"
    assert served.response_to(f"{site.url}/x?ref=v2") is None
    assert served.live == (f"{site.url}/up",)
    assert [(e.role, e.sha256) for e in site.context.downloaded] == [("download", sha256(b"a"))]
    assert "hunter2" not in repr((served, site.context.downloaded, site.lock_file.read_text()))
    site.server.add_file("/cdn", "altered")
    with pytest.raises(DunnageError, match="differs from the lock file"):
        site.bundle(code, downloads=live)


@pytest.mark.parametrize(
    "reply", [Reply(status=404), Reply(b"now", 200, (("Cache-Control", "no-store"),))]
)
def test_what_cannot_be_bundled_may_be_left_live(site, reply):
    site.server.replies["/x"] = reply
    with pytest.raises(DunnageError) as caught:
        site.bundle(f'data "http" "a" {{ url = "{site.url}/x" }}')
    [problem] = caught.value.problems
    assert f"- live: {site.url}/x" in problem.remedy
    assert str(problem.location) == "root/main.tf:1"


def test_a_script_goes_on_with_what_it_has_downloaded(site):
    site.server.add_file("/stable.txt", "v9\n")
    site.server.add_file("/v9/install.sh", f"curl -O {site.other}/tool-$1\n")
    site.server.next_replies["/tool-x"].append(Reply(status=401))
    site.server.add_file("/tool-x", "tool")
    (Path.home() / ".netrc").write_text(f"machine b.test:{site.port} login me password hunter2")
    command = f"curl -s {site.url}/$(curl -s {site.url}/stable.txt)/install.sh | sh -s -- x"
    served = site.bundle(f'data "external" "a" {{ program = ["sh", "-c", "{command}"] }}')
    assert len(served.responses) == 3
    assert site.body(f"{site.other}/tool-x") == b"tool"
    sent = [login for path, login in site.server.requests if path == "/tool-x"]
    assert sent == [None, Login("me", "hunter2").basic]


def test_one_answer_may_name_the_next_download(site):
    site.server.add_file("/web/Chart.yaml", "appVersion: v7\n")
    site.server.add_file("/v7/crds.yaml", "crds")
    code = f"""
        locals {{
          charts  = [{{ name = "db", path = "x" }}, {{ name = "web", path = "web" }}]
          version = yamldecode(data.http.chart[0].response_body).appVersion
        }}
        data "http" "chart" {{
          count = 1
          url   = "{site.url}/${{local.charts[index(local.charts.*.name, "web")].path}}/Chart.yaml"
        }}
        data "http" "crds" {{
          for_each = toset(["{site.url}/${{local.version}}/crds.yaml"])
          url      = each.key
        }}
    """
    site.bundle(code)
    assert site.body(f"{site.url}/v7/crds.yaml") == b"crds"
    assert site.bench.lint().problems == ()


@pytest.mark.slow
def test_a_repository_is_cut_down_to_the_version_that_a_range_first_gave(site):
    archives = {version: site.add_chart(version) for version in ("1.0.0", "1.1.0", "1.2.0")}
    site.server.add_file("/files/web-1.1.0.tgz.prov", "signed")
    site.add_index("1.0.0", "1.1.0", "2.0.0")
    code = f"""
        resource "helm_release" "a" {{
          name                = "a"
          namespace           = "shop"
          repository          = "{site.url}/charts"
          repository_username = "me"
          repository_password = "hunter2"
          chart               = "web"
          version             = "^1"
          verify              = true
          values              = [yamlencode({{ image = "r.test/own", role = aws_iam_role.x.arn }})]
        }}
    """
    site.bundle(code)
    assert {login for _, login in site.server.requests} == {Login("me", "hunter2").basic}
    site.add_index("1.0.0", "1.1.0", "1.2.0", base=f"{site.other}/files")
    site.server.requests.clear()
    served = site.bundle(code.replace("verify ", "atomic "))
    assert dict(site.server.requests)["/files/web-1.1.0.tgz"] is None
    index = site.body(f"{site.url}/charts/index.yaml")
    [entry] = json.loads(index)["entries"]["web"]
    assert site.body(entry["urls"][0]) == archives["1.1.0"]
    assert "hunter2" not in repr((index, served, site.context.downloaded))
    [release] = served.charts[0].releases
    assert (release.namespace, release.images) == ("shop", ("r.test/own:1.1.0",))
    site.lock_file.unlink()
    site.bench.write({"root/main.tf": code.replace("verify ", "atomic ").replace("^1", "1.0.0")})
    found = find_images(site.bench.folder, insecure_skip_tls_verify=True)
    assert "r.test/own:1.0.0" in repr(found)


@pytest.mark.slow
def test_a_registry_is_recorded_as_helm_asks_it(site):
    archive = site.add_chart("1.1.0+a")
    layer = descriptor_of("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)
    config = descriptor_of("application/vnd.cncf.helm.config.v1+json", b"{}")
    manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}).encode()
    pages = (("Link", '</v2/c/web/tags/more>; rel="next"'),)
    site.server.replies["/v2/c/web/tags/list"] = Reply(b'{"tags": ["1.0.0", "latest"]}', 200, pages)
    files = {"tags/more": '{"tags": ["1.1.0_a"]}', "manifests/1.1.0_a": manifest}
    files |= {f"blobs/{layer['digest']}": archive, f"blobs/{config['digest']}": "{}"}
    for name, data in files.items():
        site.server.add_file(f"/v2/c/web/{name}", data)
    code = f"""
        resource "helm_release" "a" {{
          repository = "oci://a.test:{site.port}/c"
          chart      = "web"
          dynamic "set" {{
            for_each = {{ tag = aws_x.y.z }}
            content {{
              name  = set.key
              value = set.value
            }}
          }}
        }}
    """
    served = site.bundle(code)
    api, digest = f"{site.url}/v2/", f"sha256:{sha256(manifest)}"
    assert json.loads(site.body(f"{api}c/web/tags/list"))["tags"] == ["1.1.0_a"]
    for version in ("1.1.0_a", digest):
        headers = served.response_to(f"{api}c/web/manifests/{version}").headers
        assert headers["docker-content-digest"] == digest
    assert site.body(f"{api}c/web/blobs/{layer['digest']}") == archive
    assert site.body(api) == b"{}"
    [warning] = (each.problem for each in site.events if isinstance(each, Warned))
    assert "the image r.test/web:*" in warning.summary
