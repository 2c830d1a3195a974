"""What a trial is. Its name, `VERB/FAULT/SEED`, decides everything about it."""

import random
from dataclasses import dataclass
from itertools import count, product

VERBS = ("deploy", "upgrade", "fix", "bootstrap", "remove")
FAULTS = (
    *("sigint", "two-sigints", "sigterm", "sighup", "closed-pipe"),
    *("kill-dunnage", "kill-engine", "full-disk", "store-away", "registry-away"),
)
# How many engine commands an undisturbed run starts, and how often it changes the world.
_COURSE = {
    "deploy": (6, 4),
    "upgrade": (8, 8),
    "fix": (12, 3),
    "bootstrap": (15, 4),
    "remove": (6, 4),
    "remove a bootstrap": (16, 4),
}
_PACKAGE_BYTES = 140_000_000


@dataclass(frozen=True)
class Moment:
    """It is told by the run's own progress, so that a busy machine shifts it little."""

    after: str
    number: int
    seconds: float

    def __str__(self):
        late = f"{self.seconds * 1000:.0f} ms"
        return {
            "start": f"after {late} of dunnage's CPU time",
            "engine": f"after {late} of CPU time in engine command {self.number}",
            "exit": f"{late} after engine command {self.number} ends",
            "change": f"{late} after change {self.number} in the world",
            "bytes": f"after {self.number} bytes from the registry",
        }[self.after]


@dataclass(frozen=True)
class Trial:
    name: str
    verb: str
    fault: str
    engine: str
    store: str
    bootstrapped: bool
    """Its first root makes the bucket that holds both states."""
    moment: Moment
    gap: float
    """Between two interrupts."""
    outage: float | None
    """How long a server is away. With None, until the command has given up."""

    @classmethod
    def named(cls, name):
        verb, fault, seed = name.split("/")
        if verb not in VERBS or fault not in FAULTS or not seed.isdecimal():
            raise ValueError(name)
        dice = random.Random(name)
        engine = "terraform" if dice.random() < 0.25 else "opentofu"
        bootstrapped = verb == "bootstrap" or (verb == "remove" and dice.random() < 0.25)
        in_s3 = not bootstrapped and (fault == "store-away" or dice.random() < 0.15)
        course = _COURSE["remove a bootstrap" if verb == "remove" and bootstrapped else verb]
        moment = _moment(dice, fault, *course)
        outage = dice.choice([None, dice.uniform(0.2, 2)])
        store = "s3" if in_s3 else "folder"
        return cls(
            name, verb, fault, engine, store, bootstrapped, moment, dice.random() / 4, outage
        )

    def __str__(self):
        bucket = ", state in its own bucket" * self.bootstrapped
        return f"{self.name} ({self.engine}, {self.store} store{bucket}, {self.moment})"


def _moment(dice, fault, engines, changes):
    weights = {"start": 12, "engine": 30, "exit": 16, "change": 42}
    if fault == "registry-away":  # once the package is here, the registry no longer matters
        weights["bytes"] = 400
    [after] = dice.choices(list(weights), list(weights.values()))
    if after == "bytes":  # the manifest and the small entries come first
        limit = dice.choice([20_000, _PACKAGE_BYTES])
        return Moment(after, dice.randint(1, limit), 0)
    number = dice.randint(1, changes if after == "change" else engines)
    longest = {"start": 0.5, "engine": 0.1, "exit": 0.01, "change": 0.08}[after]
    # An engine writes its state, and dunnage stores it, soon after a change.
    return Moment(after, number, longest * dice.random() ** (3 if after == "change" else 1))


def rounds(first_seed):
    """Without end: each verb with each fault, and then the same with the next seed."""
    for seed in count(first_seed):
        pairs = list(product(VERBS, FAULTS))
        random.Random(seed).shuffle(pairs)
        yield from (Trial.named(f"{verb}/{fault}/{seed}") for verb, fault in pairs)
