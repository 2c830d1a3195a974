"""Pushing to and pulling from registries that differ from docker-registry."""

# ruff: noqa: F811

import json
import secrets
from contextlib import closing
from pathlib import Path

import httpx
import pytest

import dunnage
from dunnage.errors import DunnageError
from dunnage.oci.auth import Challenge
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Keychain, Login
from dunnage.oci.destination import Destination
from dunnage.oci.errors import CannotPush
from dunnage.oci.options import RegistryOptions
from tests.bed.cli import package, write
from tests.bed.images import OciRegistry, layer_of
from tests.e2e.servers import use_state
from tests.e2e.test_repos import USERS, gitea
from tests.oci import services
from tests.oci.services import PASSWORD, USER, Service, refusal
from tests.sources.conftest import _no_pauses, build  # noqa: F401
from tests.sources.test_oci import configure_docker, encoded, pull, push

ALL = (
    services.Harbor,
    services.Quay,
    services.Artifactory,
    services.Ghcr,
    services.Ecr,
    services.Google,
)
PATHS = ("team/images/a", "team/images/b")


@pytest.fixture
def backend(tmp_path):
    with OciRegistry(tmp_path / "backend") as registry:
        yield registry


@pytest.fixture
def image(build, oci_registry):
    """An image in the build's content store, whose layer no other test has pushed."""
    oci_registry.put_image("app", "1", layer_of({"a": secrets.token_bytes(8)}))
    return pull(build, f"{oci_registry.host}/app:1")


def log_in(host, user=USER, password=PASSWORD):
    configure_docker(auths={host: {"auth": encoded(f"{user}:{password}")}})


def planned(host, *paths):
    """The digests of the tag 1, as a plan finds them."""
    with closing(RegistryConnection(host, RegistryOptions())) as connection:
        registry = Destination(connection)
        found = [registry.digest_of(path, "1") for path in paths]
        registry.check(repositories=True)
        return found


def publish_both(host, prefix, folder):
    """Publish a package for two architectures under one tag, and pull each."""
    files = [{"source": "a.txt", "target": str(folder / "target")}]
    definition = package({"name": "a", "required": True, "files": files})
    source = write(folder / "src", {"zarf.yaml": definition, "a.txt": "a"})
    for architecture in ("amd64", "arm64"):
        archive = dunnage.create(source, output=folder, architecture=architecture)
        dunnage.publish(archive, f"oci://{host}/{prefix}")
    for architecture in ("amd64", "arm64"):
        name = f"oci://{host}/{prefix}/demo:1.0.0"
        assert architecture in str(
            dunnage.pull(name, output=folder / "pulled", architecture=architecture)
        )


def push_twice_and_pull(build, host, image, paths):
    assert planned(host, *paths) == [None] * len(paths)
    for _ in range(2):
        push(build, host, image, *paths)
    assert planned(host, *paths) == [image.digest] * len(paths)
    build.cache = build.folder / "empty"
    assert pull(build, f"{host}/{paths[-1]}:1") == image


@pytest.mark.parametrize("kind", ALL)
def test_images_and_packages_reach_a_new_repository(kind, backend, build, image, tmp_path):
    with kind.before(backend) as service:
        service.created = {*PATHS, "team/images", "team/images/demo"}
        log_in(service.host, password="wrong")
        with pytest.raises(CannotPush, match=r"401(.|\n)*login of 'robot'"):
            planned(service.host, *PATHS)
        log_in(service.host)
        push_twice_and_pull(build, service.host, image, PATHS)
        assert any("mount=" in path for _, path in service.seen)
        publish_both(service.host, "team/images", tmp_path)


@pytest.mark.slow
def test_giteas_registry(programs, build, image, tmp_path):
    user, password = next(iter(USERS.items()))
    with gitea(programs, tmp_path / "gitea") as port:
        log_in(host := f"127.0.0.1:{port}", user, "wrong")
        with pytest.raises(CannotPush, match="401"):
            planned(host, f"{user}/a")
        log_in(host, user, password)
        push_twice_and_pull(build, host, image, (f"{user}/a", f"{user}/deep/b"))
        publish_both(host, user, tmp_path)


@pytest.mark.parametrize("kind", [services.Ecr, services.Google])
def test_every_missing_repository_is_named_before_a_push(kind, backend, build, image):
    with kind.before(backend) as service:
        service.created = {"p/made/a", "p/made"}
        log_in(service.host)
        with pytest.raises(CannotPush, match=r"no push to p/r/b, p/r/c\n(.|\n)*Create the repos"):
            planned(service.host, "p/made/a", "p/r/b", "p/r/c")
        assert {method for method, _, _ in backend.requests()} <= {"GET", "HEAD"}
        with pytest.raises(DunnageError, match="has no repository p/r/b"):
            push(build, service.host, image, "p/r/b")


@pytest.mark.slow
def test_a_plan_lists_missing_repositories_unless_an_earlier_part_may_make_them(
    cluster, oci_registry, tmp_path, monkeypatch
):
    cluster.initialise()
    for name in "ab":
        oci_registry.put_image(name, "1", layer_of({"a": b"1"}))
    images = {"name": "app", "required": True, "images": ["x.example/a:1", "x.example/b:1"]}
    script = {"name": "repositories", "required": True}
    script["actions"] = {"onDeploy": {"before": [{"cmd": "true"}]}}

    def archive(*components):
        definition = package(*components, name=cluster.namespace())
        source = write(tmp_path / "src", {"zarf.yaml": definition})
        overrides = {"x.example": oci_registry.host}
        return dunnage.create(source, output=tmp_path, registry_overrides=overrides)

    alone, after_script = archive(images), archive(script, images)
    with cluster.inside(), OciRegistry(tmp_path / "far") as far, services.Ecr.before(far) as ecr:
        login = {"pushUsername": USER, "pushPassword": PASSWORD, "pullPassword": "other"}
        registry = {"address": ecr.host, "registryMode": "external", "port": 0, "nodePort": 0}
        use_state(monkeypatch, registryInfo=registry | login)
        with pytest.raises(DunnageError, match="takes no push to a, b"):
            dunnage.plan(alone, kubeconfig=cluster.kubeconfig)
        waiting = dunnage.plan(after_script, kubeconfig=cluster.kubeconfig).nodes[-1]
        assert "takes no push to a, b" in waiting.deferred
        ecr.created = {"a", "b"}
        assert dunnage.plan(alone, kubeconfig=cluster.kubeconfig).total == {"push": 2}


def test_a_read_only_login_still_sees_what_is_there(backend, build, image):
    class ReadOnly(Service):
        def token(self, request, scopes):
            return refusal(403, "DENIED") if "push" in scopes[0] else super().token(request, scopes)

    push(build, backend.host, image, "a")
    with ReadOnly.before(backend) as service:
        log_in(service.host)
        assert planned(service.host, "a") == [image.digest]
        assert service.scopes_asked == [["repository:a:pull,push"], ["repository:a:pull"]]


def test_a_login_that_cannot_read_does_not_replace_the_index(backend, tmp_path):
    class WriteOnly(Service):
        def answer(self, request, forward):
            return (
                refusal(403, "DENIED") if request.repository and not request.writes else forward()
            )

    publish_both(backend.host, "team", tmp_path)
    before = backend.digest("team/demo", "1.0.0")
    with WriteOnly.before(backend) as service:
        log_in(service.host)
        with pytest.raises(DunnageError, match="403"):
            dunnage.publish(next(tmp_path.glob("*amd64*")), f"oci://{service.host}/team")
    assert backend.digest("team/demo", "1.0.0") == before


def test_a_redirect_keeps_the_method_and_logs_in_anew_as_nobody(backend, build, image):
    class Public(Service):
        def token(self, request, scopes):
            assert "Authorization" not in request.headers
            return 200, [], json.dumps({"token": ";".join(("granted", *scopes))}).encode()

    class Moved(services.Ecr):
        def answer(self, request, forward):
            return 302, [("Location", f"http://{target.host}{request.path}")], b""

    with Public.before(backend) as target, Moved.before(backend) as service:
        log_in(service.host)
        push_twice_and_pull(build, service.host, image, ["a"])
        target = service
        with pytest.raises(DunnageError, match="redirects more than 10 times"):
            pull(build, f"{service.host}/a:1")


def test_an_identity_token_falls_back_to_a_server_without_oauth(backend, build, image):
    class NoOauth(Service):
        def token(self, request, scopes):
            return (404, [], b"") if request.writes else super().token(request, scopes)

    with NoOauth.before(backend) as service:
        push(build, service.host, image, "a", login=Login(USER, PASSWORD, "identity"))
    assert backend.digest("a", "1") == image.digest


@pytest.mark.parametrize(
    ("header", "scheme", "parameters"),
    [
        ("", "basic", {}),
        ('Negotiate, BASIC realm="a \\"b\\""', "basic", {"realm": 'a "b"'}),
        (
            'NTLM, Bearer Realm=https://t,scope="r:a:pull,push", Basic realm="b"',
            "bearer",
            {"realm": "https://t", "scope": "r:a:pull,push"},
        ),
    ],
)
def test_the_first_challenge_that_can_be_met_is_chosen(header, scheme, parameters):
    request = httpx.Request("GET", "https://registry.test/v2/")
    response = httpx.Response(401, headers={"WWW-Authenticate": header}, request=request)
    assert Challenge.of(response) == Challenge(scheme, parameters)


def test_logins_for_a_namespace_and_from_the_environment(monkeypatch, tmp_path):
    auths = {f"r.test{path}": {"auth": encoded(f"{path}:p")} for path in ("", "/a", "/a/b")}
    write(Path.home(), {".config/containers/auth.json": json.dumps({"auths": auths})})
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    users = [Keychain("r.test").login_for(path).username for path in ("ab", "a/c", "a/b")]
    assert users == ["", "/a", "/a/b"]
    job = {"auths": {"r.test": {"auth": encoded("job:p")}}}
    monkeypatch.setenv("DOCKER_AUTH_CONFIG", json.dumps(job))
    assert Keychain("r.test").login_for("a/b") == Login("job", "p")
