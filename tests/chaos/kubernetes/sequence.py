"""One seeded sequence of steps on a deployment, with the checks after each."""

import json
import secrets
from collections import Counter
from dataclasses import dataclass
from random import Random

from dunnage import disk
from tests.chaos.kubernetes import checks
from tests.chaos.kubernetes.charts import Version, manifest
from tests.chaos.kubernetes.hand_edits import edits_of, has_addition
from tests.chaos.kubernetes.namespace import Namespace, is_kept, uid
from tests.chaos.kubernetes.running import VerbRunner

STEPS = {"upgrade": 6, "deploy": 2, "hand edit": 5, "rollback": 8, "fix": 1}
FAULTS = {None: 7, "failing hook": 3, "sigterm": 1, "kill dunnage": 1, "kill both": 1}
"""Both with their weights. `deploy` is of the same package again."""


@dataclass(frozen=True)
class Outcome:
    seed: int
    story: list
    counts: Counter
    failure: str

    def explain(self):
        verdict = f"FAILED: {self.failure}" if self.failure else "It held."
        return "\n".join([f"Sequence {self.seed}", *self.story, verdict])


def run_sequence(seed, cluster, parent):
    folder = parent / str(seed)
    folder.mkdir()
    sequence, failure = Sequence(seed, cluster, folder), ""
    try:
        with cluster.inside():
            sequence.run()
    except AssertionError as error:
        failure = str(error)
    disk.remove_tree(folder)
    return Outcome(seed, sequence.story, sequence.counts, failure)


class Sequence:
    def __init__(self, seed, cluster, folder):
        self.story, self.counts = [], Counter()
        self._random, self._folder = Random(seed), folder
        self._namespace = Namespace(cluster.kubeconfig, f"sequence-{seed}-{secrets.token_hex(2)}")
        self._runner = VerbRunner(cluster, folder, self._namespace, Random(f"faults {seed}"))
        self._versions = [Version.first(self._random)]
        self._current = None  # the version of the latest deploy or rollback that began
        self._finished = False
        self._revisions = {}  # the versions that were deployed to the end, by revision
        # Ids of objects. A foreign one was made by hand and not adopted, or a plan let go of it.
        self._made_by_hand, self._adopted, self._foreign = set(), set(), set()
        self._succeeded_hooks = Counter()

    def run(self):
        with self._namespace:
            self._deploy(self._introduce(self._versions[0]))
            for _ in range(self._random.randint(2, 4)):
                self._step()
            self._remove()

    def _draw(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _step(self):
        earlier = [n for n, each in self._revisions.items() if each is not self._current]
        step = self._draw(STEPS if earlier else STEPS | {"rollback": 0})
        if step == "hand edit":
            self._edit()
            if self._random.random() < 0.4:
                self._fix()
        elif step == "fix":
            self._fix()
        elif step == "rollback":
            number = self._random.choice(earlier)
            self._deploy(self._revisions[number], revision=number)
        elif step == "deploy":
            self._deploy(self._current)
        else:
            self._versions.append(self._current.next(self._random, len(self._versions) + 1))
            self._deploy(self._introduce(self._versions[-1]))

    def _introduce(self, version):
        """Write a new version. Some of its new objects have been made by hand already."""
        self.story.append(f"version {version.number}: {version}")
        version.write(self._source(version), self._namespace.name)
        objects, known = self._namespace.objects(), self._current.objects if self._current else ()
        for key, declared in version.objects.items():
            if self._random.random() < 0.15 and key not in objects and key not in known:
                made = uid(self._namespace.create(manifest(key, declared)))
                self._made_by_hand.add(made)
                self._foreign.add(made)
                self.story.append(f"  {' '.join(key)} exists already")
        return version

    def _source(self, version):
        return self._folder / f"version-{version.number}"

    def _deploy(self, version, revision=None):
        before, fault = self._namespace.objects(), self._draw(FAULTS)
        outside = {uid(before[key]) for key in version.objects if key in before} & self._foreign
        options = {"confirm": True, "allow_destroy": True}
        if revision and not outside:  # a rollback has no flag to adopt with
            verb, arguments = "rollback", [self._namespace.name, revision]
        else:
            verb, arguments = "deploy", [str(self._source(version))]
            options |= {"connected": True, "take_ownership": bool(outside)}
        ran, after = self._change(
            f"{verb} {version.number}", before, verb, arguments, options, fault
        )
        self.counts["upgrade" if verb == "deploy" and version is not self._current else verb] += 1
        if blocking := self._kept_from_replacement(version, after, ran.error):
            self.story.append(f"delete {' '.join(blocking)}, as the error advises")
            self._namespace.delete(*blocking)
            self._deploy(version, revision)
            return
        assert ran.results or ran.hit, f"it failed: {ran.error}"
        self._current, self._finished = version, bool(ran.results)
        claimed = {uid(each) for each in after.values() if _release_of(each)} & outside
        self._adopted |= outside & self._made_by_hand
        self._foreign -= claimed
        if self._finished:
            [*_, last] = self._verb("history", [self._namespace.name]).results
            self._revisions[last["number"]] = version
            checks.declared_are_there(version, after)
            own = [key for key in after if key[0] == "Pod" or key[1].endswith("-release")]
            checks.only_these_are_left(after, {*version.objects, *own}, self._protected(after))
            self._check_install_hooks()
        self._check_drift(after, must_be_steady=self._finished)

    def _kept_from_replacement(self, version, objects, error):
        """The kept object, if any, that the deploy rightly refused to replace."""
        for key, declared in version.objects.items():
            address = f"{key[0]}/{self._namespace.name}/{key[1]}"
            if f"{address} would have to be replaced, and its resource policy" in error:
                assert declared.keep or is_kept(objects[key]), f"it is not kept: {error}"
                return key
        return None

    def _edit(self):
        objects = self._namespace.objects()
        keys = [k for k in self._current.objects if k in objects and _release_of(objects[k])]
        if not keys:
            return
        key = self._random.choice(keys)
        name, patch = self._random.choice(list(edits_of(key[0], objects[key]).items()))
        self.story.append(f"hand edit of {' '.join(key)}: {name}")
        self.counts["hand edit"] += 1
        if patch:
            self._namespace.patch(*key, patch)
        else:
            self._namespace.delete(*key)
        self._check_drift(self._namespace.objects())

    def _fix(self):
        options, before = {"confirm": True, "allow_destroy": True}, self._namespace.objects()
        ran, after = self._change("fix", before, "fix", [self._namespace.name], options)
        self.counts["fix"] += 1
        if self._finished:  # or else only a deploy can finish it
            assert ran.results, f"it failed: {ran.error}"
            checks.declared_are_there(self._current, after)
            assert not self._added_by_hand(after), "the fix has left what was added by hand"
        self._check_drift(after, must_be_steady=self._finished)

    def _remove(self):
        before = self._namespace.objects()
        ran, after = self._change(
            "remove", before, "remove", [self._namespace.name], {"confirm": True}
        )
        self.counts["remove"] += 1
        assert ran.results, f"it failed: {ran.error}"
        checks.only_these_are_left(after, (), self._foreign)
        assert not self._namespace.list("Secret", labelSelector="owner=helm"), "a release is left"

    def _change(self, title, before, verb, arguments, options, fault=None):
        """Run a verb that changes the cluster, and compare what it did with its plans."""
        self.story.append(title + f", with {fault}" * bool(fault))
        ran = self._verb(verb, arguments, options, fault)
        after, planned = self._namespace.objects(), checks.planned_actions(ran.plans)
        listed = ", ".join(f"{'+'.join(sorted(a))} {' '.join(k)}" for k, a in planned.items())
        self.story.append(f"  planned: {listed or 'nothing'}")
        self.story.append(f"  {'finished' if ran.results else ran.error.strip() or 'killed'}")
        if ran.hit:
            self.counts[fault] += 1
        checks.changed_as_planned(before, after, ran.plans, finished=bool(ran.results))
        checks.protected_survive(before, after, ran.plans, self._protected(before))
        let_go = (key for key, actions in planned.items() if actions == {"forget"})
        self._foreign |= {uid(after[key]) for key in let_go if key in after}
        return ran, after

    def _protected(self, objects):
        kept = {uid(each) for each in objects.values() if is_kept(each)}
        return kept | self._adopted | self._foreign

    def _check_install_hooks(self):
        for chart, events in self._current.hooks.items():
            for hook in (f"{chart}-{each}" for each in events if each.endswith("-install")):
                times = self._succeeded_hooks[hook]
                # A killed Helm may have deleted or missed a hook that had just succeeded.
                most = 1 + self.counts["kill both"] + self.counts["sigterm"]
                assert 1 <= times <= most, f"the hook {hook} has succeeded {times} times"

    def _added_by_hand(self, objects):
        return [k for k in self._current.objects if k in objects and has_addition(objects[k])]

    def _check_drift(self, objects, must_be_steady=False):
        drift = self._verb("drift", [self._namespace.name])
        options = {"connected": True, "take_ownership": not self._finished}
        plan = self._verb("plan", [str(self._source(self._current))], options)
        assert drift.results, f"drift failed: {drift.error}"
        assert plan.results, f"a plan failed: {plan.error}"
        [check], [next_deploy], added = drift.results, plan.results, self._added_by_hand(objects)
        would_do = checks.planned_actions([next_deploy])
        self.story.append(f"  drift: {check['status']}")
        assert not (must_be_steady and next_deploy["hasChanges"]), f"it would still do {would_do}"
        # Helm may have finished without a killed dunnage, and a deploy then has only to record it.
        has_work = next_deploy["hasChanges"] or not self._finished
        assert (check["status"] == "in-sync") == (not has_work and not added), (
            f"a deploy would do {would_do or 'nothing'}, {added or 'nothing'} has additions, and "
            f"drift says {json.dumps(check)}"
        )

    def _verb(self, verb, arguments, options=None, fault=None):
        ran = self._runner.run(verb, arguments, options or {}, fault)
        self.story += (f"  hook {name}: {phase}" for name, phase in ran.hooks)
        self._succeeded_hooks.update(name for name, phase in ran.hooks if phase == "Succeeded")
        return ran


def _release_of(obj):
    return obj["metadata"].get("annotations", {}).get("meta.helm.sh/release-name")
