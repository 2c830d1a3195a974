"""A Rego module that turns what conftest would ignore into messages.

conftest takes messages only from the strings and objects in a set or a list. It passes a rule
that is true, a string or a map, such as `deny = msg` or `deny if`, whatever that has found.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from dunnage.policy.rego import Rule

FILE = "__ignored_values__.rego"
RULE_KEY = "dunnage_rule"
"""Under this key, each of its messages names the rule that it speaks for."""

_COMMON = """
package __ignored_values__

import rego.v1

nothing(value) if count({value} & {false, null, 0, "", [], set(), {}}) > 0

listed(value) if type_name(value) in {"set", "array"}

said(key, value) := sprintf("%v", [key]) if value == true

else := sprintf("%v: %v", [key, value])

messages(value) := set() if nothing(value)

else := {sprintf("%v", [each]) |
	some each in value
	not type_name(each) in {"string", "object"}
} if listed(value)

else := {"the rule is true"} if value == true

else := {sprintf("%v", [value])} if not is_object(value)

else := {sprintf("%v", [value.msg])} if value.msg

else := {said(key, each) | some key, each in value; not nothing(each)}

excepted(exceptions, name) if exceptions[_][_] == name
"""


def module_for(checks: Iterable[Rule]) -> str:
    """The module for these checks. It is valid as Rego v0 and v1."""
    text = _COMMON
    for package, name in dict.fromkeys((each.package, each.head[0]) for each in checks):
        at = "data" + "".join(f"[{json.dumps(each)}]" for each in package)
        level, _, suffix = name.partition("_")
        found = {"msg": "text", RULE_KEY: json.dumps(".".join((*package, name)))}
        fields = ", ".join(f'"{key}": {value}' for key, value in found.items())
        text += f"""
{"warn" if level == "warn" else "deny"} contains {{{fields}}} if {{
	some text in messages({at}.{name})
	not excepted([each | some each in {at}.exception], "{suffix}")
}}
"""
    return text
