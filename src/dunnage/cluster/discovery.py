"""API discovery: which kinds a cluster serves. Each group is read on first use."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from dunnage.cluster.api import Api, ApiError


@dataclass(frozen=True)
class ApiResource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    aliases: tuple[str, ...] = ()
    listable: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        within = ("namespaces", namespace) if self.namespaced and namespace else ()
        parts = filter(None, (*within, self.plural, name))
        return "/".join((_root(self.api_version), *(quote(part, safe="") for part in parts)))


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, dict[str, ApiResource]] = {}

    def resource(self, api_version: str, kind: str) -> ApiResource | None:
        if not api_version:
            return None
        return self._known.get(api_version, {}).get(kind) or self._read(api_version).get(kind)

    def in_any_version(self, api_version: str, kind: str) -> ApiResource | None:
        """Find a kind in this version, or else in another version of its group."""
        if found := self.resource(api_version, kind):
            return found
        group = api_version.rpartition("/")[0]
        others = (each for each in self._versions() if each.rpartition("/")[0] == group)
        return next(filter(None, (self.resource(each, kind) for each in others)), None)

    def named(self, text: str) -> ApiResource | None:
        """Find a kind by a name that kubectl takes, such as `Pod`, `deploy` or `jobs.v1.batch`."""
        name, _, qualifier = text.lower().partition(".")
        for api_version in self._versions():
            group, _, version = api_version.rpartition("/")
            if not f"{group}.".startswith(f"{qualifier}.") and qualifier not in (
                "",
                f"{version}.{group}".rstrip("."),
            ):
                continue
            try:
                resources = self._read(api_version, patient=False)
            except ApiError as error:
                if error.status == 0:
                    raise
                continue  # an add-on's API that is down must not hide the others
            for each in resources.values():
                if name in (each.kind.lower(), each.plural, *each.aliases):
                    return each
        return None

    def preferred(self) -> Iterator[ApiResource]:
        """Yield each kind that the cluster serves once, in the most preferred version it has."""
        seen: set[tuple[str, str]] = set()
        for api_version in self._versions():
            for kind, resource in self._read(api_version, patient=False).items():
                if (key := (api_version.rpartition("/")[0], kind)) not in seen:
                    seen.add(key)
                    yield resource

    def _versions(self) -> Iterator[str]:
        """Yield every API version, each group's preferred one first."""
        yield "v1"
        for group in self._api.json("GET", "/apis")["groups"]:
            yield from (each["groupVersion"] for each in group["versions"])

    def _read(self, api_version: str, *, patient: bool = True) -> dict[str, ApiResource]:
        listed = self._api.unless_missing("GET", _root(api_version), patient=patient) or {}
        self._known[api_version] = found = {
            each["kind"]: ApiResource(
                api_version,
                each["kind"],
                each["name"],
                each["namespaced"],
                (each.get("singularName", ""), *each.get("shortNames", ())),
                "list" in (each.get("verbs") or ()),
            )
            for each in listed.get("resources") or ()
            if "/" not in each["name"]
        }
        return found
