"""What has to be in the cluster before Helm runs, and is no part of the release."""

from __future__ import annotations

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import namespace_of
from dunnage.cluster.zarf.state import ZarfState
from dunnage.kinds.helm.diff import differences
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.namespaces import Namespaces
from dunnage.kinds.helm.post_render import Edits
from dunnage.kinds.helm.render import Rendered
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import Change


class Prerequisites:
    def __init__(self, live: LiveObjects, redactor: Redactor) -> None:
        self._live, self._redactor = live, redactor
        self.absent_namespaces: set[str] = set()
        self.objects: list[Object] = []
        self.changes: list[Change] = []
        self.defines = False
        """It gives the cluster new kinds."""

    def add_namespaces(
        self, namespaces: Namespaces, rendered: Rendered, state: ZarfState | None, edits: Edits
    ) -> None:
        placed = [each for each in rendered.objects if self._live.namespace(each)]
        named = set(map(namespace_of, placed))
        for name in namespaces.used_by(placed):
            if namespaces.live(name) is None:
                self.absent_namespaces.add(name)
            if wanted := namespaces.to_write(name):
                self._add(wanted, namespaces.live(name))
            if state and (name in named or namespaces.is_managed(name) or edits.registry):
                for secret in state.pull_secrets(name):
                    absent = name in self.absent_namespaces
                    live = None if absent else self._live.get(secret)
                    if not (live and state.is_withheld(secret)):
                        self._add(secret, live)

    def add_definitions(self, rendered: Rendered) -> None:
        for each in rendered.crds:
            if self._live.get(each) is None:
                self._add(self._live.placed(each), None)
                self.defines = True
        # Helm cannot install a definition together with an object of its kind, but adopts one.
        for each in rendered.objects:
            definition = None if self._live.is_served(each) else self._live.definition_of(each)
            sent = self._live.as_helm_sends(definition) if definition else None
            if sent and definition in rendered.objects and sent not in self.objects:
                self.objects.append(sent)

    def _add(self, wanted: Object, live: Object | None) -> None:
        after = self._live.cluster.apply(wanted, dry_run=True, force=True) if live else wanted
        attributes = differences(live, after, self._redactor)
        if live is None or attributes:
            self.objects.append(wanted)
            self.changes.append(
                Change(
                    address=self._live.address(wanted),
                    type=wanted["kind"],
                    action="update" if live else "create",
                    attributes=attributes,
                )
            )
