"""Stand-ins for the makers' registry and Gitea images, from Debian's and conda-forge's builds."""

import gzip
import json
import re
import subprocess
from pathlib import Path

from dunnage import disk, host
from tests.bed.images import CONFIG, LAYER, MANIFEST, descriptor_of, digest_of, installed, layer_of
from tests.bed.programs import GITEA, ROOT, Programs

_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def registry_image(tag="2"):
    """An archive. The image has no shell, and its program is dynamic. Each tag differs."""
    program = Path(installed("docker-registry", "docker-registry"))

    def build():
        files = {"bin/registry": program.read_bytes(), **_libraries(program)}
        config = {"Entrypoint": ["/bin/registry"], "Env": [_PATH], "Labels": {"version": tag}}
        return image_archive(f"docker.io/library/registry:{tag}", [layer_of(files)], config)

    return _cached(f"registry-{tag}", program, build)


def gitea_image():
    """An archive, laid out like the makers' rootless image but without its start-up scripts."""
    Programs().require(GITEA)
    gitea = (Programs.bin / "gitea").resolve()

    def build():
        git, bash = Path(installed("git", "git")), Path(installed("bash", "bash"))
        busybox = installed("busybox", "busybox-static")
        applets = subprocess.check_output([busybox, "--list"], text=True).split()
        files = {
            "app/gitea/gitea": gitea.read_bytes(),
            "usr/bin/git": git.read_bytes(),
            "bin/bash": bash.read_bytes(),
            "bin/busybox": Path(busybox).read_bytes(),
            "etc/passwd": b"root:x:0:0::/:/bin/sh\ngit:x:1000:1000::/var/lib/gitea/git:/bin/bash\n",
            "etc/group": b"root:x:0:\ngit:x:1000:\n",
            **dict.fromkeys(("tmp", "tmp/gitea", "var/lib/gitea", "etc/gitea")),
            **_libraries(gitea, git, bash),
        }
        links = {f"bin/{name}": "busybox" for name in applets if name != "busybox"}
        links |= {"usr/bin/env": "/bin/busybox", "usr/local/bin/gitea": "/app/gitea/gitea"}
        for name in ("git", "git-upload-pack", "git-receive-pack"):
            links[f"usr/lib/git-core/{name}"] = "/usr/bin/git"
        config = {
            "User": "1000:1000",
            "WorkingDir": "/var/lib/gitea",
            "Cmd": ["/usr/local/bin/gitea", "--config", "/etc/gitea/app.ini", "web"],
            "Env": [
                *(_PATH, "HOME=/var/lib/gitea/git", "GITEA_APP_INI=/etc/gitea/app.ini"),
                *("GITEA_WORK_DIR=/var/lib/gitea", "GITEA_CUSTOM=/var/lib/gitea/custom"),
                *("GITEA_TEMP=/tmp/gitea", "TMPDIR=/tmp/gitea"),
            ],
        }
        name = f"docker.io/gitea/gitea:{GITEA.partition('==')[2]}-rootless"
        return image_archive(name, [layer_of(files, links)], config)

    return _cached("gitea", gitea, build)


def image_archive(name, tars, config, architecture=None):
    """The bytes of an OCI archive that holds one image."""
    blobs = {}

    def keep(media_type, data):
        blobs[f"blobs/{digest_of(data).replace(':', '/')}"] = data
        return descriptor_of(media_type, data)

    described = {
        "architecture": architecture or host.architecture(),
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [digest_of(each) for each in tars]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": keep(CONFIG, json.dumps(described).encode()),
        "layers": [keep(LAYER, gzip.compress(each, 1, mtime=0)) for each in tars],
    }
    names = dict.fromkeys(("io.containerd.image.name", "org.opencontainers.image.ref.name"), name)
    top = keep(MANIFEST, json.dumps(manifest).encode()) | {"annotations": names}
    index = json.dumps({"schemaVersion": 2, "manifests": [top]}).encode()
    return layer_of({"oci-layout": b'{"imageLayoutVersion":"1.0.0"}', "index.json": index} | blobs)


def _libraries(*programs):
    listed = "".join(subprocess.check_output(["ldd", each], text=True) for each in programs)
    return {path: Path("/", path).read_bytes() for path in re.findall(r"\s/(\S+) \(0x", listed)}


def _cached(name, program, build):
    recipe = Path(__file__).read_bytes() + str(program.stat().st_mtime_ns).encode()
    folder = disk.private_folder(ROOT / "images")
    archive = folder / f"{name}-{digest_of(recipe)[-12:]}.tar"
    with disk.locked(folder / f"{name}.lock"):
        if not archive.exists():
            disk.write_private(archive, build())
    return archive
