"""Pulling packages in a pod, and remembering for the next pod where they came from."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pydantic import Field

from dunnage import disk, formats, host
from dunnage.archive.package import BuiltPackage
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import load_state
from dunnage.controller.job.secrets import Secrets
from dunnage.crd.package import PackageSource
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError
from dunnage.events import Emit
from dunnage.frozen import Frozen
from dunnage.oci.options import RegistryOptions
from dunnage.oci.packages import RemotePackage, package_reference
from dunnage.packager.locate import open_built
from dunnage.packager.open import open_package
from dunnage.packager.settings import OpenSettings, SignaturePolicy
from dunnage.process.redaction import Redactor
from dunnage.state.stores.base import Store, overwrite, read_stored

_DOCKER_KEY = ".dockerconfigjson"


class Puller:
    def __init__(
        self, source: PackageSource, cluster: Cluster, secrets: Secrets, emit: Emit
    ) -> None:
        self._source, self._cluster, self._secrets, self._emit = source, cluster, secrets, emit
        self._logins: dict[str, object] = {}
        self.pull_only = False
        self._service: dict[str, str] = {}
        """The cluster's own registry as a pod reaches it, by each address that it has."""
        self._for_nodes = ""
        self.programs = ""
        """The image of the resolved package's programs, as a node would pull it."""

    def log_in_to_cluster(self, redactor: Redactor) -> None:
        state = load_state(self._cluster)
        if state is None or not (registry := state.registry).address:
            return
        redactor.add(state.secrets())
        self.pull_only = state.pull_only
        if self._cluster.target.pod_namespace and (aliases := state.addresses_for_pods()):
            self._service = dict.fromkeys([registry.address, *aliases], aliases[0])
            self._for_nodes = registry.address.partition("/")[0]
        self._remember(json.loads(state.docker_config())["auths"])

    def log_in_as_given(self, redactor: Redactor) -> None:
        if not (reference := self._source.secret_ref):
            return
        text = self._secrets.text(reference.name, _DOCKER_KEY, "spec.source.secretRef")
        try:
            logins = dict(json.loads(text)["auths"])
            redactor.add([v for e in logins.values() for k, v in e.items() if k != "username"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DunnageError(
                f"the Secret {reference.name} holds no logins in Docker's format",
                remedy="Make it with `kubectl create secret docker-registry`.",
            ) from None
        self._remember(logins)

    def resolve(self) -> PullSource:
        """Resolve the spec's reference to the digest that it has now."""
        source = self._source
        name = package_reference(source.url, (source.digest or "").removeprefix("sha256:"))
        origin = PullSource(repository=name.repository, digest="", plain_http=source.plain_http)
        url, opening = self._address_of(str(name), origin)
        with open_built(url, opening) as remote:
            assert isinstance(remote, RemotePackage)
            if image := remote.programs_image(host.architecture()):
                registry = self._for_nodes if name.host in self._service else name.host
                self.programs = f"{registry}/{name.path}@{image}"
            return origin.model_copy(update={"digest": remote.digest})

    @contextmanager
    def open(self, origin: PullSource, *, recorded: bool = False) -> Iterator[BuiltPackage]:
        """Open a package. A `recorded` one needs no key, since its blobs are taken by digest."""
        url, opening = self._address_of(f"{origin.repository}@{origin.digest}", origin)
        if not recorded and (key := self._key()) is not None:
            path = host.home_folder() / "spec.source.verify"
            disk.write_private(path, key.encode(), durable=False)
            opening = replace(opening, signature=SignaturePolicy(path))
        elif recorded or self._source.skip_verify:
            opening = replace(opening, signature=SignaturePolicy(mode="never"))
        with open_package(url, opening) as package:
            yield package

    def _address_of(self, reference: str, origin: PullSource) -> tuple[str, OpenSettings]:
        name = parse_image(reference)
        plain = origin.plain_http or name.host in self._service
        name = replace(name, host=self._service.get(name.host, name.host))
        return f"oci://{name}", OpenSettings(self._emit, registry=RegistryOptions(plain))

    def _key(self) -> str | None:
        verify, field = self._source.verify, "spec.source.verify"
        if verify is None or verify.key:
            return verify.key if verify else None
        name = verify.secret_ref.name if verify.secret_ref else ""
        keys = [each for each in self._secrets.keys(name, field) if each.endswith(".pub")]
        if len(keys) != 1:
            raise DunnageError(
                f"the Secret {name} has {len(keys)} keys that end in .pub, and {field} needs one",
                remedy="Put the public key there under a name such as cosign.pub.",
            )
        return self._secrets.text(name, keys[0], field)

    def _remember(self, logins: dict[str, object]) -> None:
        """Save registry logins. A whole Docker config is not used, as it can name programs."""
        self._logins |= logins
        path = host.home_folder() / "logins.json"
        disk.write_private(path, json.dumps({"auths": self._logins}).encode(), durable=False)
        os.environ["REGISTRY_AUTH_FILE"] = str(path)


class PullSource(Frozen):
    """Where a package can be pulled again, whatever has become of its tag."""

    repository: str
    digest: str
    plain_http: bool = False


class LastRun(Frozen):
    format: int = formats.RECORD
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    """So that no digest that is shown lets anyone test a guess at a secret."""
    origins: dict[str, PullSource] = {}
    """By the package's digest, as records have it."""
    done: str = ""
    """A digest of all that the last whole deploy was asked for."""


def read_last_run(store: Store, name: str) -> LastRun:
    with suppress(ValueError):  # if it is damaged, a deploy writes it afresh
        return read_stored(store, _key(name), LastRun) or LastRun()
    return LastRun()


def write_last_run(store: Store, name: str, last_run: LastRun | None) -> None:
    overwrite(store, _key(name), last_run.model_dump_json().encode() if last_run else None)


def _key(name: str) -> str:
    return f"plans/{name}/memory.json"
