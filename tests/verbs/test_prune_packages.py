"""`prune` keeps the packages that the controller's pods may still pull."""

from contextlib import closing
from types import SimpleNamespace

import dunnage
from dunnage.cluster.zarf.state import ZarfState
from dunnage.deployment import needed_images
from dunnage.deployment.settings import RunSettings
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.options import RegistryOptions
from dunnage.state.stores.open import open_store
from dunnage.verbs import prune
from tests.bed.cli import package, write
from tests.bed.images import OciRegistry, layer_of


def test_a_package_stays_however_it_is_named(tmp_path, monkeypatch):
    def resource(url, **source):
        status = {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}
        spec = {"source": {"url": f"oci://{url}", **source}}
        return {"metadata": {"generation": 1}, "spec": spec, "status": status}

    component = {"name": "a", "required": True, "actions": {"onDeploy": {"after": [{"cmd": ":"}]}}}
    folder = write(tmp_path / "src", {"zarf.yaml": package(component, version="1")})
    archive = dunnage.create(folder, output=tmp_path, skip_sbom=True)
    dunnage.deploy(archive, confirm=True, store=tmp_path / "store")
    monkeypatch.setattr(needed_images, "check_served", lambda _: None)

    with OciRegistry(tmp_path / "registry") as registry:
        dunnage.publish(archive, f"oci://{registry.host}/earlier", plain_http=True)
        for name in ("aliased", "stray"):
            registry.put_image(name, "1", layer_of({name: b""}))
        image = registry.put_image("awaited", "1", layer_of({"awaited": b""}))
        text = registry.client.get(
            "awaited/manifests/1", headers={"Accept": image["mediaType"]}
        ).content
        holder = registry.put_blob("pinned", image["mediaType"], text)
        pinned = registry.put_manifest(
            "pinned", None, image["mediaType"], config=holder, layers=[holder]
        )
        resources = [
            resource("registry.example/aliased:1"),
            resource(f"{registry.host}/pinned:moved", digest=pinned["digest"]),
        ]
        state = ZarfState.model_validate({"registryInfo": {"address": registry.host}})
        needed = needed_images.NeededImages()
        needed_images._read_stores([open_store(tmp_path / "store")], RunSettings.of({}), needed)
        needed_images._read_controller(SimpleNamespace(list=lambda *_: resources), state, needed)
        options = RegistryOptions(plain_http=True)
        with closing(RegistryConnection(registry.host, options)) as connection:
            held = prune._held(connection, "")
            kept = prune._kept(connection, held, needed)

    assert {path: digest in kept for path, digest in held} == {
        "earlier/demo": True,
        "aliased": True,
        "awaited": True,
        "stray": False,
    }


def test_the_images_of_earlier_rollouts_are_needed():
    def template(image):
        return {"spec": {"template": {"spec": {"containers": [{"image": image}]}}}}

    old = {"metadata": {"labels": {"pod-template-hash": "1"}}}
    objects = {
        "ReplicaSet": old | template("web:1"),
        "ControllerRevision": old | {"data": template("db:1")},
    }

    def listed(version, kind):
        return [{"apiVersion": version, "kind": kind} | objects[kind]] if kind in objects else []

    found = needed_images._of_workloads(SimpleNamespace(list=listed), needed_images.NeededImages())
    assert set(found) == {"web:1", "db:1"}
