"""The three-way merge, and whose a field is, with no cluster."""

import pytest

from dunnage.kinds.helm.controller_fields import filled_in
from dunnage.kinds.helm.dry_runs import without_allocations
from dunnage.kinds.helm.field_owners import Owners, claiming, managed_paths
from dunnage.kinds.helm.merge import Merge, merge_patch
from dunnage.kinds.helm.replacement import keeps_pods
from dunnage.kinds.helm.spellings import comparable, says_the_same, without_overridden_env
from dunnage.protocol.object_diff import spelled

PORT_81 = 'k:{"port":81,"protocol":"TCP"}'


def thing(kind="Thing", managers=(), **fields):
    entries = [
        {"manager": name, "operation": "Apply" if name == "zarf" else "Update", "fieldsV1": owned}
        for name, owned in dict(managers).items()
    ]
    metadata = {"name": "a", "managedFields": entries} | fields.pop("metadata", {})
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def keys(*names):
    return {"f:data": {f"f:{name}": {} for name in names}}


def removed(live, wanted, *earlier, **options):
    return set(map(spelled, Merge(live, wanted, earlier, **options).removed))


def test_only_a_persons_additions_go_and_only_when_asked():
    managers = {"zarf": keys("own"), "kubectl-edit": keys("typed"), "operator": keys("computed")}
    live = thing(managers=managers, data=dict.fromkeys(("own", "typed", "computed", "hooked"), "x"))
    wanted = thing(data={"own": "x"})
    assert removed(live, wanted, wanted) == set()
    assert removed(live, wanted, wanted, removes_addition=lambda _: True) == {"data.typed"}


@pytest.mark.parametrize(
    ("manager", "by_hand"),
    [
        *((name, True) for name in ("kubectl", "kubectl-client-side-apply", "k9s", "Mozilla")),
        *((name, False) for name in ("kube-controller-manager", "ocean", "Reloader", "helm")),
        *((name, False) for name in ("k3s", "ansible-operator", "terraform-controller")),
    ],
)
def test_people_are_told_from_controllers(manager, by_hand):
    assert Owners.of(thing(managers={manager: keys("a")}), ("data", "a")).by_hand == by_hand


@pytest.mark.parametrize(
    ("manager", "expected"),
    [
        *((name, {"spec.template.spec.hostPID"}) for name in ("rancher", "Go-http-client", "me")),
        *((name, set()) for name in ("Reloader", "mesh-operator", "manager", "before-adoption")),
    ],
)
def test_an_unknown_program_that_edits_a_pod_counts_as_a_person(manager, expected):
    def workload(managers=(), **pod):
        return thing("Deployment", managers, apiVersion="apps/v1", spec={"template": {"spec": pod}})

    live = workload({manager: {"f:spec": {"f:template": {"f:spec": {"f:hostPID": {}}}}}}, hostPID=1)
    assert removed(live, workload(), workload(), removes_addition=lambda _: True) == expected


def test_a_dropped_key_goes_even_if_edited_but_not_once_a_controller_has_it():
    managers = {"kubectl-edit": keys("edited"), "rotator": keys("taken")}
    names = ("edited", "taken", "plain")
    live = thing("Secret", managers, data=dict.fromkeys(names, "eA=="))
    before = thing("Secret", stringData=dict.fromkeys(names, "x"))
    assert removed(live, thing("Secret"), before) == {"data.edited", "data.plain"}


def test_an_item_with_an_edited_key_is_no_addition():
    ports = [{"name": "http", "port": 81, "protocol": "TCP"}]
    owned = {"f:spec": {"f:ports": {PORT_81: {".": {}, "f:name": {}}}}}
    live = thing(managers={"kubectl-edit": owned}, spec={"ports": ports})
    wanted, other = (thing(spec={"ports": [{"name": n, "port": 80}]}) for n in ("http", "web"))
    merge = Merge(live, wanted, [wanted])
    assert merge.result["spec"] == wanted["spec"]
    assert removed(live, other, other) == set()

    [entry] = claiming(live, merge.removed, "zarf")
    assert (entry["manager"], entry["operation"]) == ("zarf", "Apply")
    assert entry["fieldsV1"] == {"f:spec": {"f:ports": {PORT_81: {}}}}
    assert '.spec.ports[port=81,protocol="TCP"].name' in managed_paths(live)


def test_an_estimate_trusts_what_nobody_has_taken_from_us():
    wanted = thing(spec={"image": "web:1"})
    for manager, expected in (("zarf", "mirror/web:1"), ("kubectl-set", "web:1")):
        owned = {manager: {"f:spec": {"f:image": {}}}}
        live = thing(managers=owned, spec={"image": "mirror/web:1"})
        assert Merge(live, wanted, [wanted], estimating=True).result["spec"]["image"] == expected


def test_spellings():
    assert says_the_same(("limits", "memory"), "0.5Gi", "512Mi")
    assert says_the_same(("limits", "cpu"), 0.5, "500m")
    assert says_the_same(("spec", "hostNetwork"), False, None)
    assert not says_the_same(("limits", "cpu"), 1, "100m")
    assert not says_the_same(("data", "version"), "1.0", "1")
    assert not says_the_same(("data", "empty"), "", None)


def test_an_overridden_variable_stays_if_another_reads_it():
    def kept(*values):
        env = [{"name": each[0], "value": each[1:]} for each in values]
        pod = without_overridden_env(thing("Pod", spec={"containers": [{"env": env}]}))
        return [each["name"] + each["value"] for each in pod["spec"]["containers"][0]["env"]]

    assert kept("A1", "B1", "A2", "C$(A)") == ["B1", "A2", "C$(A)"]
    assert kept("A1", "A$(A):2") == ["A1", "A$(A):2"]


def test_a_blank_is_for_a_controller_to_fill_and_a_stated_authority_is_not_for_a_person():
    def blanks(stated, manager):
        name = next(iter(stated))
        live = thing(managers={manager: keys(name)}, data={name: "filled"})
        return [spelled(each.path) for each in filled_in(thing(data=stated), live)]

    assert blanks({"key": ""}, "cert-controller") == ["data.key"]
    assert blanks({"caBundle": "Cg=="}, "kubectl-patch") == ["data.caBundle"]
    assert blanks({"caBundle": "eA=="}, "cainjector") == ["data.caBundle"]
    assert blanks({"key": ""}, "kubectl-patch") == blanks({"caBundle": "eA=="}, "kubectl") == []


def test_a_stateful_set_keeps_only_pods_that_it_can_adopt():
    def spec(**changes):
        pod = {"metadata": {"labels": {"app": "db", "tier": "data"}}}
        usual = {"selector": {"matchLabels": {"app": "db"}}, "serviceName": "db", "template": pod}
        return {"spec": usual | changes}

    assert keeps_pods(spec(), spec(selector={"matchLabels": {"tier": "data"}}))
    assert not keeps_pods(spec(), spec(selector={"matchLabels": {"app": "other"}}))
    assert not keeps_pods(spec(), spec(serviceName="other"))
    assert not keeps_pods(spec(), spec(volumeClaimTemplates=[{"metadata": {"name": "logs"}}]))


def test_a_merge_patch_names_only_what_differs():
    before, after = thing(data={"a": "1", "b": "2"}), thing(data={"a": "1", "c": "3"})
    assert merge_patch(comparable(before), comparable(after)) == {"data": {"b": None, "c": "3"}}


def test_a_new_service_is_tried_without_only_what_the_old_one_holds():
    live = thing("Service", spec={"clusterIPs": ["10.0.0.1"], "ports": [{"nodePort": 30001}]})
    ports = [{"port": 1, "nodePort": 30001}, {"port": 2, "nodePort": 30002}]
    new = without_allocations(thing(spec={"clusterIP": "10.0.0.1", "ports": ports}), live)
    assert new["spec"] == {"ports": [{"port": 1}, ports[1]]}
