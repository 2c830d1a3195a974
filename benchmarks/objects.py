"""One release of 500 Kubernetes objects and one of 5,000, on a real API server."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.measuring import DUNNAGE, Bench, Row, grown, run
from tests.bed.cli import package, write
from tests.bed.cluster import place_for_cluster
from tests.bed.programs import CLUSTER, Programs

KINDS = "configmaps,secrets,services,serviceaccounts,cronjobs"
# Each is ready with no controller, so that the waits are measured too. Helm keeps a release in
# one Secret of at most 1 MB, gzipped, which 5,000 of these fit in.
APPLICATION = """
    {{- range $i := until (int .Values.applications) }}
    {{- $name := printf "app-%d" $i }}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ $name }}, labels: {app: {{ $name }}}}
    data: {LOG_LEVEL: info, WORKERS: "4", UPSTREAM: "http://{{ $name }}:8080"}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: {{ $name }}, labels: {app: {{ $name }}}}
    stringData: {password: "{{ sha256sum $name | trunc 24 }}"}
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: {{ $name }}, labels: {app: {{ $name }}}}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: {{ $name }}, labels: {app: {{ $name }}}}
    spec:
      selector: {app: {{ $name }}}
      ports: [{name: http, port: 8080}]
    ---
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: {{ $name }}, labels: {app: {{ $name }}}}
    spec:
      schedule: "0 3 * * *"
      jobTemplate:
        spec:
          template:
            metadata: {labels: {app: {{ $name }}}}
            spec:
              serviceAccountName: {{ $name }}
              restartPolicy: Never
              containers:
                - name: main
                  image: example.test/app:1.0
                  envFrom: [configMapRef: {name: {{ $name }}}, secretRef: {name: {{ $name }}}]
                  resources: {requests: {cpu: 100m, memory: 64Mi}}
    {{- end }}
"""


@contextmanager
def api_server():
    """etcd and kube-apiserver. What is started inside is on their network."""
    Programs().require(*CLUSTER)
    with place_for_cluster() as cluster:
        cluster.start("api")
        with cluster.inside():
            yield cluster


def measure(bench: Bench) -> Iterator[Row]:
    few, many = (5, 50) if bench.trial else (500, 5000)
    with api_server() as cluster:
        rounds = [_round(bench, cluster, f"few-{n}", few) for n in range(bench.rounds)]
        once = _round(bench, cluster, "many", many)
    for work, large in once.items():
        small = [each[work] for each in rounds]
        yield grown(f"{many:,} Kubernetes objects: {work} (once)", large, f"{few} objects", small)


def create(bench, name, count):
    chart = {"name": name, "namespace": name, "version": "1.0.0", "localPath": "chart"}
    files = {
        "zarf.yaml": package({"name": "apps", "required": True, "charts": [chart]}, name=name),
        "chart/Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0"},
        "chart/values.yaml": {"applications": count // 5},
        "chart/templates/applications.yaml": APPLICATION,
    }
    folder = write(bench.folder / name, files)
    run(DUNNAGE, "create", "--skip-sbom", "--confirm", env=bench.env(), cwd=folder)
    return next(folder.glob("*.tar.zst"))


def _round(bench, cluster, name, count):
    archive, env = create(bench, name, count), bench.env(KUBECONFIG=cluster.kubeconfig)
    deploy = (DUNNAGE, "deploy", archive, "--connected", "--confirm")
    runs = {
        "plan": run(
            DUNNAGE, "plan", archive, "--connected", "--detailed-exitcode", env=env, code=2
        ),
        "first deploy": run(*deploy, env=env),
        "deploy with no change": run(*deploy, env=env),
    }
    made = cluster.kubectl("get", KINDS, "-n", name, "--selector=app", "--output=name").split()
    assert len(made) == count, f"{len(made)} objects were deployed"
    revisions = json.loads(cluster.helm("history", name, "-n", name, "--output=json"))
    assert len(revisions) == 1, "the second deploy changed the release"

    edit = '{"data": {"WORKERS": "9"}}'
    cluster.kubectl("patch", "configmap", "app-0", "-n", name, "--patch", edit)
    runs["drift"] = run(DUNNAGE, "drift", name, env=env, code=2)
    assert f"ConfigMap/{name}/app-0" in runs["drift"].output
    return runs
