"""Generated charts: a few objects that versions add, change, move, keep and drop."""

from dataclasses import dataclass, replace

from tests.bed.cli import package, write

HOOK_EVENTS = {"pre-install": 0.3, "post-install": 0.8, "pre-upgrade": 0.3, "post-upgrade": 0.8}
"""With the chance that a chart has such a hook."""


@dataclass(frozen=True)
class Declared:
    chart: str
    shape: int = 0
    """Chooses what can be changed in place."""
    immutable: int = 0
    """Chooses what cannot, in the kinds that have such a field."""
    keep: bool = False


def _keys(shape):
    return {"always": f"value-{shape}"} | dict.fromkeys(("one", "two")[: shape % 3], "extra")


def _template(labels, shape, **spec):
    env = [{"name": key.upper(), "value": value} for key, value in _keys(shape).items()]
    container = {"name": "main", "image": f"example.test/app:{shape % 2}", "env": env}
    return {"metadata": {"labels": labels}, "spec": {"containers": [container], **spec}}


def _workload(labels, shape, **spec):
    selector, template = {"matchLabels": labels}, _template(dict(labels), shape)
    return {"spec": {"replicas": 0, "selector": selector, "template": template, **spec}}


def _claim(size):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{size}Gi"}}}


def _service(shape, _):
    ports = [{"name": "http", "port": 80 + shape % 2, "targetPort": 8080}]
    ports += [{"name": "metrics", "port": 9090}] * (shape > 1)
    return "v1", {"spec": {"selector": {"app": "web"}, "ports": ports}}


def _deployment(shape, immutable):
    strategy = {"strategy": {"type": "Recreate"}} if shape == 3 else {}
    return "apps/v1", _workload({"app": f"web-{immutable}"}, shape, **strategy)


def _stateful_set(shape, immutable):
    claims = [{"metadata": {"name": "data"}, "spec": _claim(1 + immutable)}]
    return "apps/v1", _workload({"app": "db"}, shape, volumeClaimTemplates=claims)


def _job(_, immutable):
    template = _template({"app": "task"}, immutable, restartPolicy="Never")
    return "batch/v1", {"spec": {"suspend": True, "template": template}}


def _autoscaler(shape, _):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "elsewhere"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2 + shape}
    return f"autoscaling/v{1 + shape % 2}", {"spec": spec}


def _role(shape, _):
    verbs = ["get", "list", "watch"][: 1 + shape % 3]
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]
    return "rbac.authorization.k8s.io/v1", {"rules": rules}


_BODIES = {
    ("ConfigMap", "settings"): lambda shape, _: ("v1", {"data": _keys(shape)}),
    ("Secret", "logins"): lambda shape, _: ("v1", {"stringData": _keys(shape)}),
    ("PersistentVolumeClaim", "data"): lambda *_: ("v1", {"spec": _claim(1)}),
    ("Service", "web"): _service,
    ("Deployment", "web"): _deployment,
    ("StatefulSet", "db"): _stateful_set,
    ("Job", "task"): _job,
    ("HorizontalPodAutoscaler", "web"): _autoscaler,
    ("Role", "reader"): _role,
}


def manifest(key, declared):
    api_version, body = _BODIES[key](declared.shape, declared.immutable)
    metadata = {"name": key[1]}
    if declared.keep:
        metadata["annotations"] = {"helm.sh/resource-policy": "keep"}
    return {"apiVersion": api_version, "kind": key[0], "metadata": metadata, **body}


@dataclass(frozen=True)
class Version:
    number: int
    hooks: dict
    """For each chart, the events that it has a hook for. They are the same in every version."""
    objects: dict
    """What is declared, by kind and name."""

    @classmethod
    def first(cls, random):
        charts = ("front", "back")[: random.choice((1, 1, 2))]
        hooks = {
            chart: [event for event, chance in HOOK_EVENTS.items() if random.random() < chance]
            for chart in charts
        }
        keys = random.sample(list(_BODIES), random.randint(2, 5))
        return cls(1, hooks, {key: _draw(random, charts) for key in keys})

    def next(self, random, number):
        objects, charts = dict(self.objects), list(self.hooks)
        for key in random.sample(list(_BODIES), random.randint(2, 5)):
            if not (old := objects.pop(key, None)):
                objects[key] = _draw(random, charts)
            elif random.random() > 0.25:
                changed = _draw(random, charts)
                fields = random.sample(("chart", "shape", "immutable", "keep"), 2)
                objects[key] = replace(old, **{name: getattr(changed, name) for name in fields})
        return Version(number, self.hooks, objects)

    def write(self, folder, namespace):
        """Write the package, with one component for each chart."""
        files, components, version = {}, [], f"{self.number}.0.0"
        for chart, events in self.hooks.items():
            files[f"{chart}/Chart.yaml"] = {"apiVersion": "v2", "name": chart, "version": version}
            files[f"{chart}/templates/release.yaml"] = _ABOUT_THE_RELEASE
            for event in events:
                files[f"{chart}/templates/{event}.yaml"] = _hook(chart, event)
            entry = {"name": chart, "namespace": namespace, "version": version, "localPath": chart}
            components.append(
                {"name": chart, "required": True, "charts": [entry | {"noWait": True}]}
            )
        for key, declared in self.objects.items():
            files[f"{declared.chart}/templates/{key[0].lower()}.yaml"] = manifest(key, declared)
        files["dunnage.yaml"] = package(*components, name=namespace, version=version)
        return write(folder, files)

    def __str__(self):
        return "; ".join(
            f"{kind} in {each.chart} {each.shape}.{each.immutable}{' keep' * each.keep}"
            for (kind, _), each in sorted(self.objects.items())
        )


_ABOUT_THE_RELEASE = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ .Release.Name }}-release}
    data: {installing: {{ .Release.IsInstall | quote }}}
"""


def _draw(random, charts):
    keep = random.random() < 0.2
    return Declared(random.choice(charts), random.randrange(4), random.randrange(2), keep)


def _hook(chart, event):
    """No scheduler takes this pod, so the sequence decides how and when it ends."""
    metadata = {"name": f"{chart}-{event}", "annotations": {"helm.sh/hook": event}}
    spec = _template({}, 0, restartPolicy="Never", schedulerName="nobody")["spec"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
