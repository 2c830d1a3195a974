"""What someone does to a deployed object with kubectl."""

import base64
import json

MARK = "by-hand"
"""The name of whatever is added, by which it is found again."""


def has_addition(obj):
    return MARK in json.dumps({key: value for key, value in obj.items() if key != "metadata"})


def edits_of(kind, obj):
    """The merge patches that fit an object, by what they do. None deletes it."""
    keep = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    edits = {"delete": None, "mark to keep": keep}
    if kind in ("ConfigMap", "Secret"):
        value = base64.b64encode(b"edited").decode()
        edits |= {"change a key": {"data": {"always": value}}, "add a key": {"data": {MARK: value}}}
    elif kind == "Service":
        first, *others = obj["spec"]["ports"]
        edits["change a port"] = {"spec": {"ports": [first | {"port": 8888}, *others]}}
    elif kind == "Role":
        edits["change a rule"] = {"rules": [obj["rules"][0] | {"verbs": ["delete"]}]}
    elif kind in ("Deployment", "StatefulSet") and not has_addition(obj):
        [main] = obj["spec"]["template"]["spec"]["containers"]
        containers = {
            "change the image": [main | {"image": "example.test/edited"}],
            "add a variable": [main | {"env": [*main["env"], {"name": MARK, "value": "1"}]}],
            "add a command": [main | {"command": [MARK]}],
            "add a container": [main, {"name": MARK, "image": "example.test/edited"}],
        }
        for name, each in containers.items():
            edits[name] = {"spec": {"template": {"spec": {"containers": each}}}}
    return edits
