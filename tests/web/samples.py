"""Records and plans of any size, made without an engine."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from dunnage.cluster.target import ClusterTarget
from dunnage.cluster.zarf.state import secret
from dunnage.crd.summary import Managed
from dunnage.deployment.results import Plan
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.zarf import reconcile
from dunnage.protocol.changes import AttributeChange, Change, NodePlan
from dunnage.state.drift import DriftCheck
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord, Desired, NodeRecord, PackageId, Revision
from dunnage.state.stores.open import open_store
from dunnage.verbs import package_list
from dunnage.verbs.status import status
from tests.bed.cli import CHECKOUT

WHEN = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
PACKAGE = PackageId(name="platform", version="2.4.0", digest="sha256:" + "7c1e90ab" * 8)


def record(name, nodes, drift=()):
    """Each node is a dict of its record's keys, with `needs` by name."""
    ledger = Ledger(open_store(), name)
    revision = Revision(
        number=1, verb="deploy", package=PACKAGE, who="ops", started=WHEN, result="succeeded"
    )
    components = tuple(dict.fromkeys(node["name"].partition("/")[0] for node in nodes))
    ledger.save(
        DeploymentRecord(name=name, package=PACKAGE, components=components, history=(revision,))
    )
    slots = {node["name"]: f"slot{index}" for index, node in enumerate(nodes)}
    for position, node in enumerate(nodes):
        usual = {"kind": "terraform", "layer": "infra", "status": "deployed", "updated": WHEN}
        usual |= {"package": PACKAGE, "desired": Desired(settings={}), "position": position}
        usual |= {"slot": slots[node["name"]], "component": node["name"].partition("/")[0]}
        needs = [slots[each] for each in node.get("needs", ())]
        ledger.save_node(NodeRecord(**usual | node | {"needs": needs}))
    if drift:
        ledger.save_drift(DriftCheck(deployment=name, checked=WHEN, nodes=drift))


def large():
    """200 components and 5,000 resources: a fan, a chain, and components of several nodes."""
    nodes = []
    for n in range(200):
        layer = "infra" if n < 40 else "platform" if n < 100 else "app"
        resources = [{"address": f"aws_s3_bucket.b{n}x{r}y", "type": "bucket"} for r in range(25)]
        resources[0]["health"] = {"state": "failed" if n == 150 else "ready"}
        needs = [] if n == 0 else [nodes[0 if n < 40 else -1 if n < 100 else 99 - n % 3]["name"]]
        name = f"service-{n}"
        if n >= 100:
            nodes.append({"name": f"{name}/actions:before", "layer": layer, "needs": needs})
            name, needs = f"{name}/chart:shop", [nodes[-1]["name"]]
        nodes.append({"name": name, "layer": layer, "needs": needs, "resources": resources})
    return nodes


def plan_of(nodes):
    """`nodes` maps each name to its changes."""
    made = [NodePlan(node=n, kind="terraform", layer="infra", changes=c) for n, c in nodes.items()]
    return Plan(deployment="platform", package=PACKAGE, nodes=made)


def change(address, action="update", **values):
    attributes = [AttributeChange(path=k, before=b, after=a) for k, (b, a) in values.items()]
    return Change(address=address, type="thing", action=action, attributes=attributes)


def thirty():
    """30 rows of the graph in three layers, with the units of a Terragrunt tree among them."""
    nodes = []

    def add(name, layer, *needs, **keys):
        resources = [{"address": f"aws_instance.{name.replace('/', '_')}", "type": "aws_instance"}]
        nodes.append({"name": name, "layer": layer, "needs": needs, "resources": resources} | keys)

    add("account", "infra")
    for unit, needs in {"vpc": (), "dns": ("vpc",), "db": ("vpc",), "cache": ("vpc",)}.items():
        above = [f"live/{each}" for each in needs] or ["account"]
        add(f"live/{unit}", "infra", *above, kind="terragrunt")
    add("keys", "infra", "account")
    add("cluster", "infra", "live/vpc", "keys")
    for name in ("cni", "storage", "cert-manager"):
        add(f"{name}/chart:{name}", "platform", "cluster", kind="charts")
    cni, storage, certs = (each["name"] for each in nodes[-3:])
    for name, needs in {
        "ingress": (cni, certs, "live/dns"),
        "monitoring": (cni, storage),
        "logging": (storage,),
        "vault": (storage, certs, "keys"),
        "mesh": (cni, certs),
        "backup": (storage,),
    }.items():
        add(name, "platform", *needs)
    for name in ("accounts", "billing", "catalog", "checkout", "search", "mailer", "reports"):
        data = {"search": "live/cache", "mailer": "vault"}.get(name, "live/db")
        add(name, "app", "mesh", data)
    add("storefront", "app", "ingress", "catalog", "checkout", "search")
    add("admin", "app", "ingress", "accounts", "billing")
    add("dashboards", "app", "monitoring", "logging")
    add("alerts", "app", "monitoring", "mailer")
    add("exports", "app", "reports", "backup")
    add("status-page", "app", "alerts")
    add("smoke-tests", "app", "storefront", "admin")
    return nodes


def story(name):
    """Four revisions, of which the first has only counts and the last failed. `net` has drifted."""
    cause = {
        "summary": "aws_ebs_volume.data: creating EBS Volume: VolumeLimitExceeded",
        "detail": "You have exceeded your maximum gp3 storage limit of 50 TiB in this region.",
    } | {"node": "db", "resource": "aws_ebs_volume.data", "file": "db/main.tf", "line": 14}
    difference = {"path": "tags.Owner", "wanted": "platform-team@example.test", "found": "nobody"}
    finding = {"address": "aws_vpc.main", "type": "vpc", "state": "changed"}
    drift = {"node": "net", "kind": "terraform", "status": "drifted"}
    record(
        name,
        [
            {"name": "net"},
            {"name": "db", "needs": ["net"], "status": "failed", "facts": {"causes": [cause]}},
            {"name": "web", "needs": ["db"], "partial": ["--target aws_instance.web"]},
        ],
        [drift | {"findings": [finding | {"differences": [difference]}]}],
    )
    web = {"node": "web", "address": "aws_instance.web"}
    details = [
        None,
        {
            "versions": [{"name": "package", "before": "platform 2.3.0", "after": str(PACKAGE)}],
            "inputs": [
                {"name": "vars.SIZE", "before": "small", "after": "medium"},
                {"name": "vars.PASSWORD", "hidden": True},
            ],
            "resources": [web | {"action": "update", "attributes": ["instance_type"]}],
        },
        {"resources": [web | {"action": "replace"}]},
        {
            "causes": [cause],
            "inputs": [{"name": "vars.SIZE", "before": "medium", "after": "large"}],
        },
    ]
    history = tuple(
        Revision(
            number=number,
            verb="deploy",
            package=PACKAGE,
            who="ana@runner-7",
            started=WHEN + timedelta(days=number),
            result="failed" if number == 4 else "succeeded",
            details=each,
        )
        for number, each in enumerate(details, start=1)
    )
    ledger = Ledger(open_store(), name)
    ledger.save(ledger.record.model_copy(update={"history": history}))


def managed(name):
    """The status of that deployment, as it would be if a Package with a waiting plan kept it."""
    package = Managed(
        name=name,
        namespace="team",
        state="awaiting-approval",
        source="oci://registry.example.test/platform/shop:2.4.0",
        policy="every 10m, drift detect, approval manual, on deletion orphan",
        pending_plan={"digest": PACKAGE.digest, "summary": "1 to update"},
    )
    access = {"--store": "kubernetes://team", "--kubeconfig": "/etc/k config", "--context": "prod"}
    return status(name).model_copy(update={"managed": package, "access": access})


def zarfs(monkeypatch):
    """The status of a package that only Zarf has a record of."""
    written = (CHECKOUT / "tests/fixtures/zarf/sampler-record.json").read_text()
    found = secret("zarf-package-sampler", "zarf", {"data": written})
    found["metadata"] |= {"uid": "1", "resourceVersion": "1", "creationTimestamp": WHEN.isoformat()}
    target = ClusterTarget(kubeconfig=("/etc/kubeconfig",), context="prod", server="", identity="1")
    cluster = SimpleNamespace(target=target, get=lambda *_: found, list=lambda *_: [found])
    monkeypatch.setattr(package_list, "named_cluster", lambda _: target)
    for module in (package_list, reconcile):
        monkeypatch.setattr(module, "connect", lambda _: cluster)
    return package_list.deployed_by_zarf(RunSettings.of({}))[0]
