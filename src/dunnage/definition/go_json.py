"""A definition as the JSON that Zarf's Go types give, byte for byte. Its digest depends on that."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

_SET = "before:[action] after:[action] onSuccess:[action] onFailure:[action]"
_VARIABLE = "name! sensitive:on autoIndent:on pattern type"
# Each struct's fields, in order. A field is text unless a type follows its colon. It is left out
# when it is empty, except with `!`. With `?` it is a pointer, which is left out only when unset.
_STRUCTS = {
    "root": "apiVersion kind! metadata:metadata build:build components!:[component] "
    "constants:[constant] variables:[prompted] values:values documentation:map",
    "metadata": "name! description version url image uncompressed:on architecture yolo:on authors "
    "documentation source vendor aggregateChecksum annotations:map allowNamespaceOverride?:on",
    "build": "terminal user architecture! timestamp! version! migrations:[] registryOverrides:map "
    "differential:on differentialPackageVersion differentialMissing:[] flavor signed?:on "
    "versionRequirements:[requirement] provenanceFiles:[]",
    "requirement": "version! reason",
    "values": "files:[] schema",
    "constant": "name! value! description autoIndent:on pattern",
    "variable": _VARIABLE,
    "prompted": f"{_VARIABLE} description default prompt:on",
    "component": "name! description default:on required?:on only:only group import:import "
    "manifests:[manifest] charts:[chart] dataInjections:[injection] files:[file] images:[] "
    "imageArchives:[imageArchive] repos:[] scripts:scripts actions:actions "
    "healthChecks:[object] stateAccess:[]",
    "only": "localOS cluster:cluster flavor",
    "cluster": "architecture distros:[]",
    "import": "name path url",
    "manifest": "name! namespace files:[] kustomizeAllowAnyDirectory:on kustomizations:[] "
    "enableKustomizePlugins:on noWait:on serverSideApply template?:on",
    "chart": "name! version url repoName gitPath localPath namespace releaseName noWait:on "
    "valuesFiles:[] templatedValuesFiles:[] variables:[chartVariable] values:[chartValue] "
    "schemaValidation?:on serverSideApply",
    "chartVariable": "name! description! path!",
    "chartValue": "sourcePath! targetPath! excludePaths:[]",
    "injection": "source! target:target compress:on",
    "target": "namespace! selector! container! path!",
    "file": "source! shasum target! executable:on symlinks:[] extractPath template?:on",
    "imageArchive": "path! images!:[]",
    "object": "apiVersion! kind! namespace! name!",
    "scripts": "",  # Zarf empties it on reading, like `setVariable`: `actions` has the same
    "actions": "onCreate:set onDeploy:set onRemove:set",
    "set": f"defaults:defaults {_SET}",
    "defaults": "mute:on maxTotalSeconds:any maxRetries:any dir env:[] shell:shell",
    "shell": "windows linux darwin",
    "action": "mute?:on maxTotalSeconds?:any maxRetries?:any dir? env:[] cmd shell?:shell "
    "setVariables:[variable] setValues:[setValue] description wait?:wait template?:on",
    "setValue": "key value?:any type",
    "wait": "cluster?:clusterWait network?:networkWait",
    "clusterWait": "kind! name! namespace condition",
    "networkWait": "protocol! address! code:any",
}
_ESCAPED = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def go_json(data: Any) -> bytes:
    """Encode as Go's `json.Marshal` does, in the order that `data` has."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
    return text.translate(_ESCAPED).encode(errors="replace")


def as_zarf_holds(definition: Mapping[str, Any]) -> dict[str, Any]:
    """A built definition with the keys that Zarf knows, and those that it always writes."""
    return dict(_converted(definition, "root"))


def _converted(value: Any, sort: str) -> Any:
    if sort in _STRUCTS:
        return _struct(value if isinstance(value, Mapping) else {}, sort)
    if sort.startswith("["):
        return [_converted(each, sort[1:-1]) for each in value] if isinstance(value, list) else None
    if sort == "map":
        pairs = value.items() if isinstance(value, Mapping) else ()
        return dict(sorted((str(key), _converted(each, "")) for key, each in pairs))
    if sort or isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, default=str)


def _struct(written: Mapping[str, Any], name: str) -> dict[str, Any]:
    found = {}
    for field in _STRUCTS[name].split():
        marked, _, sort = field.partition(":")
        key = marked.rstrip("!?")
        if marked.endswith("?") and written.get(key) is None:
            continue
        value = _converted(written.get(key), sort)
        if value or marked != key or sort in _STRUCTS:
            found[key] = value
    return found
