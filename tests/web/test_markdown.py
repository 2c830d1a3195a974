import re

from markdown_it import MarkdownIt

from dunnage.cli.views.markdown import plan_markdown
from tests.web.samples import change, plan_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_users_text_stays_text():
    text = "a|b\n```\n``````\r</details><img src=x> [link](y) **bold** ~~z~~ @team"
    comment = plan_markdown(plan_of({text: [change(text, "replace", script=("one\ntwo", text))]}))
    assert comment.index("**1 to replace.**") < comment.index("WARNING") < comment.index("<details")
    [fence] = [each for each in PARSER.parse(comment) if each.type == "fence"]
    assert "-       two\n+       a|b\n+       ```\n" in fence.content
    tags = re.findall(r"<(/?\w+)", PARSER.render(comment))
    assert not {"img", "a", "s", "em"} & set(tags)
    assert [tags.count(each) for each in ("/details", "strong", "td")] == [1, 1, 3]


def test_a_large_plan_fits_in_a_comment_and_says_what_it_destroys():
    many = [change(f"thing.n{n}", "create", text=(None, "é" * 500)) for n in range(25)]
    last = {"last": [change("db.main", "delete")]}
    for nodes in ({f"c{n}": many for n in range(200)}, {"one": many * 200}):
        comment = plan_markdown(plan_of(nodes | last))
        assert 40_000 < len(comment.encode()) < 65_536
        assert "**5000 to create, 1 to destroy.**" in comment
        assert "> - destroy <code>db.main</code>" in comment
        assert PARSER.render(comment).endswith("has all of it.</em></p>\n")
    assert "- db.main  (destroy)" in comment


def test_no_changes():
    comment = plan_markdown(plan_of({"a": []}))
    assert "**No changes.**" in comment
    assert "<details" not in comment
