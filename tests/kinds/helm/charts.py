"""Small charts and objects for the tests."""


def chart(templates, folder="chart", version="1.0.0", values=None, **keys):
    name = folder.rpartition("/")[2]
    files = {f"{folder}/templates/{file}": text for file, text in templates.items()}
    files[f"{folder}/Chart.yaml"] = {"apiVersion": "v2", "name": name, "version": version, **keys}
    return files | {f"{folder}/values.yaml": values or {}}


def config_map(name, **data):
    lines = "".join(f"  {key}: {value}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{lines}"


def pod_spec(image, script, **keys):
    container = {"name": "main", "image": image, "command": ["sh", "-c", script]}
    return {"terminationGracePeriodSeconds": 0, "containers": [container | keys]}


def deployment(name, image, script="sleep 86400", **keys):
    labels = {"app": name}
    template = {"metadata": {"labels": dict(labels)}, "spec": pod_spec(image, script, **keys)}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def job(name, image, script, **annotations):
    template = {"spec": pod_spec(image, script) | {"restartPolicy": "Never"}}
    notes = {f"helm.sh/{key.replace('_', '-')}": value for key, value in annotations.items()}
    metadata = {"name": name, "annotations": notes}
    spec = {"backoffLimit": 0, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def crd(group, kind, *fields, versions=("v1",)):
    """A definition whose `spec` has these integer fields. Its last version is the stored one."""
    spec = {"type": "object", "properties": {name: {"type": "integer"} for name in fields}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    listed = [
        {"name": name, "served": True, "storage": name == versions[-1], "schema": schema}
        for name in versions
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": listed},
    }
