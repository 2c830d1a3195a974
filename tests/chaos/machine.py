"""Where one worker's trials run: a disk, a world, buckets, and starting points made once."""

import functools
import os
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from dunnage import disk
from dunnage.cli import main
from tests.bed.moto import REGION
from tests.chaos.linux import Disk
from tests.chaos.wire import Wire

NAME = "demo"
DRIFTED = ("base.one", "base.two", "app.two")


class Machine:
    def __init__(self, folder, shared):
        """`shared` has the suite's packages and the ports of its servers."""
        self.folder, self._packages = folder, Path(shared["packages"])
        self.disk = Disk(folder / "disk")
        self.world = folder / "world"
        """Like a cloud, it is not on the disk that fills."""
        self.home = self.disk.path / "home"
        self.s3, self.registry = Wire(shared["s3"]), Wire(shared["registry"])
        self._cloud = f"http://127.0.0.1:{shared['s3']}"
        self.records, self.states = f"records-{folder.name}", f"states-{folder.name}"
        self._saved = {}
        (self.disk.path / "tmp").mkdir()
        os.environ.update(
            HOME=str(folder),
            TMPDIR=str(self.disk.path / "tmp"),
            DUNNAGE_HOME=str(self.home),
            DUNNAGE_CACHE=str(self.home / "cache"),
            AWS_ENDPOINT_URL=f"http://{self.s3.host}",
            AWS_REGION=REGION,
        )
        os.chdir(folder)

    def arguments(self, trial):
        which = "bootstrap" if trial.bootstrapped else "first"
        which = "second" if trial.verb == "upgrade" else which
        pulled = f"oci://{self.registry.host}/chaos/{NAME}:{which}-{trial.engine}"
        pulled = trial.fault == "registry-away" and pulled
        if trial.verb in ("fix", "remove"):
            verb = ["drift", NAME, "--fix"] if trial.verb == "fix" else ["remove", NAME]
            return [*verb, "--confirm", *(["--package", pulled] if pulled else [])]
        destroys = ["--allow-destroy"] * (trial.verb == "upgrade")
        return [*self._deploy(which, trial.engine, pulled), *destroys]

    def _deploy(self, which, engine, source=None):
        source = source or next((self._packages / f"{which}-{engine}").glob("*.tar.zst"))
        given = {"WORLD": self.world}
        if which == "bootstrap":
            given |= {"BUCKET": self.states, "CLOUD": self._cloud, "S3": f"http://{self.s3.host}"}
        return ["deploy", str(source), "--confirm", *(f"--set={k}={v}" for k, v in given.items())]

    def run(self, arguments):
        """The command line, in this process to save its start. Returns the code and the output."""
        with tempfile.TemporaryFile("w+", dir=self.folder) as output:
            with redirect_stdout(output), redirect_stderr(output):
                code = main(arguments)
            output.seek(0)
            return code, output.read()

    def set_up(self, trial):
        if trial.verb in ("deploy", "bootstrap"):
            self._empty(trial.engine, trial.store)
        else:
            self._deployed(
                "bootstrap" if trial.bootstrapped else "first", trial.engine, trial.store
            )
        if trial.verb == "fix":
            for each in DRIFTED:
                next(self.world.glob(f"{each}.*")).unlink()
        if trial.fault == "registry-away":  # a machine that has only the store
            for name in ("content", "workspaces", "cache"):
                disk.remove_tree(self.home / name)
        self.registry.mend()

    def _clear(self, store):
        address = f"s3://{self.records}/team" if store == "s3" else self.home / "store"
        self.store = os.environ["DUNNAGE_STORE"] = str(address)
        for folder in (self.home, self.world, self.disk.path / "tmp"):
            disk.remove_tree(folder)
            folder.mkdir()
        for bucket in self.buckets():
            for key in self.keys(bucket):
                self._client.delete_object(Bucket=bucket, Key=key)
            self._client.delete_bucket(Bucket=bucket)

    def _empty(self, engine, store):
        """Nothing is deployed. The programs are unpacked already, if they have ever been."""
        self._clear(store)
        if store == "s3":
            self._fill_bucket(self.records, {})
        if kept := next((path for key, (path, _) in self._saved.items() if engine in key), None):
            _copy(kept / "home/content/sha256", self.home / "content/sha256")

    def _deployed(self, which, engine, store):
        key = (which, engine, store)
        if key in self._saved:
            self._clear(store)
            kept, buckets = self._saved[key]
            _copy(kept / "home", self.home)
            _copy(kept / "world", self.world)
            for bucket, objects in buckets.items():
                self._fill_bucket(bucket, objects)
            return
        self._empty(engine, store)
        code, output = self.run(self._deploy(which, engine))
        assert code == 0, f"an undisturbed deploy failed:\n{output}"
        kept = self.disk.path / "-".join(key)
        _copy(self.home, kept / "home")
        _copy(self.world, kept / "world")
        self._saved[key] = kept, {bucket: self.objects(bucket) for bucket in self.buckets()}

    @functools.cached_property
    def _client(self):
        import botocore.session

        return botocore.session.get_session().create_client("s3", REGION, endpoint_url=self._cloud)

    def buckets(self):
        names = (each["Name"] for each in self._client.list_buckets()["Buckets"])
        return [name for name in names if name in (self.records, self.states)]

    def keys(self, bucket):
        listed = self._client.list_objects_v2(Bucket=bucket).get("Contents", ())
        return [each["Key"] for each in listed]

    def objects(self, bucket):
        found = {key: self._client.get_object(Bucket=bucket, Key=key) for key in self.keys(bucket)}
        return {key: (each["Body"].read(), each["Metadata"]) for key, each in found.items()}

    def _fill_bucket(self, bucket, objects):
        where = {"LocationConstraint": REGION}
        self._client.create_bucket(Bucket=bucket, CreateBucketConfiguration=where)
        for key, (body, metadata) in objects.items():
            self._client.put_object(Bucket=bucket, Key=key, Body=body, Metadata=metadata)


def _copy(source, target):
    def link_or_copy(old, new):
        """A blob is never changed, so copies can share it."""
        is_blob = "/home/content/" in str(old) and "/pins/" not in str(old)
        (os.link if is_blob and not str(old).endswith("/lock") else shutil.copy2)(old, new)

    shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy, dirs_exist_ok=True)


def command(trial):
    """A store that stays away is given up on after one second, and not after 45."""
    if trial.fault == "store-away" and trial.outage is None:
        impatient = "import dunnage.state.stores.remote as it; it.PATIENCE_SECONDS = 1; "
        return [sys.executable, "-c", f"{impatient}import dunnage.__main__"]
    return [sys.executable, "-m", "dunnage"]
