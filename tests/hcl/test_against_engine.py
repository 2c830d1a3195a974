"""Generated expressions: each result is the one that `tofu console` gives, or is unknown."""

import base64
import json
import random
import re
import subprocess

import pytest

from dunnage.hcl.evaluator import Evaluator
from dunnage.hcl.functions import FUNCTIONS
from dunnage.hcl.parser import parse_expression
from dunnage.hcl.values import is_known

COUNT = 1500
# A capital letter in angle brackets is a hole for a Number, Boolean, String, List, Map or Anything.
ATOMS = {
    "N": ["0", "1", "2", "3", "7", "12", "1", "2", "-4", "2.5", '"3"', "123456789012"],
    "B": ["true", "false", "true", "false", '"true"'],
    "S": ['"a"', '"b"', '""', '" a b "', '"a/b.c"', '"/x/"', '"1"', '"É<ß"', '"a,b\\n"', "12"],
    "L": ["[]", '["a", "b"]', '["b", "a", "b"]', "[3, 1, 2]", '[1, "a", true]', '["", null]'],
    "M": ["{}", '{a = "x", b = "y"}', "{b = 1, a = 2}", '{a = 1, c = "z"}', "{a = {b = [1]}}"],
}
FORMS = {
    "N": [
        *(f"<N> {operator} <N>" for operator in "+-*/%+-*"),
        *("(<N>)", "-(<N>)", "length(<L>)", "length(<S>)", "length(<M>)", "tonumber(<N>)"),
        *("(<B> ? <N> : <N>)", "min(<N>, <N>)", "max(<N>, <N>)", "index(<L>, <S>)"),
    ],
    "B": [
        *(f"<N> {operator} <N>" for operator in ("<", "<=", ">", ">=", "==", "!=")),
        *(f"<B> {operator} <B>" for operator in ("&&", "||", "&&", "||", "==")),
        *("<S> == <S>", "(<A>) == (<A>)", "(<A>) != null", "!(<B>)", "(<B>)", "can(<A>)"),
        *("contains(<L>, <S>)", "startswith(<S>, <S>)", "endswith(<S>, <S>)", "tobool(<B>)"),
        *("strcontains(<S>, <S>)", "alltrue([<B>, <B>])", "anytrue([<B>, <B>])"),
    ],
    "S": [
        *(f"{name}(<S>)" for name in ("lower", "upper", "trimspace", "chomp")),
        *(f"{name}(<S>, <S>)" for name in ("trimprefix", "trimsuffix", "coalesce")),
        *("basename(<S>)", "dirname(<S>)", "tostring(<A>)", "replace(<S>, <S>, <S>)"),
        *('"x${<S>}-${<N>}${<B>}"', '"${<A>}"', '" a ${~ <S> ~} b ${<S> ~}\\n c"'),
        '"%{ if <B> } y %{~ else ~} n %{ endif }${<S>}"',
        '"%{ for k, v in <L> ~} ${k}=${v} %{ if <B> }!%{ endif }%{ endfor }"',
        "(<<-T\n    a ${<S>}\n      %{ if <B> ~}\n    b\n    %{~ endif }\n\n     c\n  T\n)",
        "(<<T\n a\n  ${~ <S> ~}  \n\n b\nT\n)",
        *('format("%s-%d%%", <S>, <N>)', 'format("%v|%3s", <A>, <S>)', 'format("%v", <A>)'),
        *("join(<S>, <L>)", "jsonencode(<A>)", "(<B> ? <S> : <S>)", "(<B> ? <N> : <S>)"),
        *("element(<L>, <N>)", "(<L>)[<N>]", "(<M>).a", "(<M>)[<S>]", "lookup(<M>, <S>, <S>)"),
        *("try((<M>).b, <S>)", 'regex("[a-z]+", <S>)', "nonsensitive(sensitive(<S>))"),
        *("md5(<S>)", "trim(<S>, <S>)", "substr(<S>, <N>, <N>)", 'replace(<S>, "/a*/", <S>)'),
        'replace(<S>, "/(a)(?P<n>.)?/", "$1-$${n}$1x$$")',
    ],
    "L": [
        *(f"{name}(<L>)" for name in ("tolist", "toset", "compact", "reverse")),
        *("distinct(<L>)", "sort(<L>)", "flatten([<L>, [<A>]])", 'regexall("[ab]*", <S>)'),
        *("[<A>, <A>]", "[<S>, <S>]", "concat(<L>, <L>)", "split(<S>, <S>)", "keys(<M>)"),
        *("values(<M>)", "slice(<L>, 0, <N>)", "(<B> ? <L> : <L>)", "concat([<L>, <L>]...)"),
        *("[for v in <L> : v if v != <S>]", '[for k, v in <M> : "${k}${<S>}"]'),
        *("[for k, v in <L> : [k, v]]", 'regex("(a)(.)?", <S>)'),
    ],
    "M": [
        *("{a = <A>, (<S>) = <A>}", "merge(<M>, <M>)", "tomap(<M>)", "(<B> ? <M> : <M>)"),
        *("{for k, v in <M> : upper(k) => v}", "{for k, v in <L> : v => k}"),
        *("{for k, v in <L> : v => k...}", "jsondecode(jsonencode(<M>))"),
        *("yamldecode(jsonencode(<M>))", "zipmap([<S>, <S>], <L>)"),
    ],
}
FORMS["A"] = ["<N>", "<B>", "<S>", "<L>", "<M>"] * 3 + [
    "null",
    "try(<A>, <A>)",
    "(<B> ? <A> : <A>)",
]


def generate(chance, kind="A", depth=4):
    if kind != "A" and (depth <= 0 or chance.random() < 0.15):
        return chance.choice(ATOMS[kind])
    form = chance.choice(FORMS[kind])
    return re.sub(r"<([A-Z])>", lambda hole: generate(chance, hole[1], depth - 1), form)


def console(engine, folder, expressions):
    (folder / "main.tf").write_text("locals {\nall = [\n" + ",\n".join(expressions) + "\n]\n}\n")
    asked = "base64encode(jsonencode(local.all))"
    command = [engine, "console"]
    done = subprocess.run(command, cwd=folder, input=asked, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(base64.b64decode(json.loads(done.stdout)))


def test_the_generator_uses_every_function():
    assert FUNCTIONS.keys() <= set(re.findall(r"(\w+)\(", str(FORMS)))


@pytest.mark.slow
def test_each_result_is_the_engines_or_unknown(programs, tmp_path):
    chance = random.Random(1)
    written = ["1 + 2 + 3", "true == 1", '"a" == "a" && 1 == 2', "5 - 1 * 2", '"a ${~ 1 ~} b"']
    splats = ("[*].a", ".*.a", ".*.a.b", "[*].a[0]", ".*.a[0]", "[*]", "[*].a[*].b", "[*].c")
    written += (
        f"{each}{splat}"
        for each in ("[{a = [1]}, {a = {b = 2}}]", "{a = {b = 1}}")
        for splat in splats
    )
    written += (generate(chance, depth=chance.randint(2, 4)) for _ in range(COUNT))
    # A failure is compared too, since `try` depends on it.
    expressions = [f'try([{each}], "fails")' for each in written]
    encodable = [f'try(jsondecode(jsonencode({each})), "infinite")' for each in expressions]
    expected = console(programs.engine("opentofu"), tmp_path, encodable)
    found = [Evaluator("", {}, {}).evaluate(parse_expression(each)) for each in expressions]
    known = [row for row in zip(written, expected, found, strict=True) if is_known(row[2])]
    wrong = [row for row in known if len({json.dumps(v, sort_keys=True) for v in row[1:]}) > 1]
    assert not wrong, "\n".join(sorted(map(str, wrong), key=len)[:30])
    assert is_known(found[:5])
    assert sum(row[1] != "fails" for row in known) > 0.8 * sum(e != "fails" for e in expected)
