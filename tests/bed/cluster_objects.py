"""Small Kubernetes objects for the tests."""


def named(api_version, kind, name, namespace=None, **keys):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **keys}


def container(name, image, script):
    mounts = [{"name": "data", "mountPath": "/data"}]
    return {"name": name, "image": image, "command": ["sh", "-c", script], "volumeMounts": mounts}


def deployment(name, namespace, image, script, *, replicas=1, **pod):
    """Its container runs `script`, and names port 8080 `http`."""
    main = container(name, image, script) | {"ports": [{"name": "http", "containerPort": 8080}]}
    pod |= {"containers": [main], "volumes": [{"name": "data", "emptyDir": {}}]}
    pod |= {"terminationGracePeriodSeconds": 1}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return named("apps/v1", "Deployment", name, namespace, spec=spec)


def service(name, namespace):
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": "http"}]}
    return named("v1", "Service", name, namespace, spec=spec)
