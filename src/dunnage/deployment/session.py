"""One command's access to one deployment: its records, its locks, and what works on them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.deployment.clusters.provided import ProvidedClusters
from dunnage.deployment.clusters.reach import Clusters
from dunnage.deployment.ephemeral.steps import Revealer
from dunnage.deployment.ephemeral.values import EphemeralValues
from dunnage.deployment.locks import HeldLocks
from dunnage.deployment.other_deployments import OtherDeployments
from dunnage.deployment.pins import Pins
from dunnage.deployment.policies import Policies
from dunnage.deployment.policy_gate import PolicyGate
from dunnage.deployment.runner_choice import Runners
from dunnage.deployment.scheduler import Scheduler
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.steps import Steps
from dunnage.deployment.stores.locate import owner_of
from dunnage.deployment.zarf_secret import ZarfSecrets
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord, NodeRecord
from dunnage.state.stores.base import HeldLock

OpenOther = Callable[[Ledger, RunSettings, str], Ledger]


class Session:
    """Holds the parts that a verb works with. `open_session` finds the deployment and makes one."""

    def __init__(
        self,
        ledger: Ledger,
        settings: RunSettings,
        held: HeldLock,
        open_other: OpenOther,
        *,
        purpose: str = "dunnage",
        scratch: Path | None = None,
    ) -> None:
        """With `scratch`, content and workspaces go there, and nothing is left on this machine."""
        self.ledger, self.name, self.settings = ledger, ledger.name, settings
        self.emit, self.stop, self._open_other = settings.emit, settings.stop, open_other
        self.locks = HeldLocks(self.name, purpose, settings, held)
        self.records_at_start: list[NodeRecord] = []
        self.in_first_cluster: DeploymentRecord | None = None
        """The same package's record from another cluster, if it is new to this one."""
        self.neighbours = OtherDeployments(self.name)

        home, self.owner = scratch or host.home_folder(), owner_of(ledger)
        self.workspaces = home / "workspaces" / self.owner
        self.content = ContentStore(home / "content")  # not in the cache, which may be deleted
        self.pins = Pins(self.content, self.owner, settings)

        self.scheduler = Scheduler(settings.parallel, self.stop, self.emit)
        self.clusters = Clusters(settings.cluster, ProvidedClusters(self))
        self.ephemeral = EphemeralValues(self)
        self.revealer = Revealer(self)
        self.policies, self.gate = Policies(self), PolicyGate(self)
        self.runners = Runners(self)
        self.steps = Steps(self)
        self.zarf_secrets = ZarfSecrets(self)

    @property
    def guards(self) -> DeploymentRecord | None:
        """The record whose key and policies hold. Changing the cluster does not shed them."""
        return self.in_first_cluster or self.ledger.record

    def other_deployment(self, name: str) -> Ledger:
        """The records of another deployment, from whichever store has them."""
        return self._open_other(self.ledger, self.settings, name)
