from dunnage.verbs.report.verdicts import state
from dunnage.web.graph import Vertex, draw
from tests.web.samples import thirty


def vertex(name, *needs, status="in-sync"):
    return Vertex(name, "terraform", "app", needs, state(status))


def arrows(*vertices):
    return {(each.source, each.target) for each in draw(vertices).arrows}


def test_arrows_join_components_and_implied_ones_are_left_out():
    assert arrows(
        vertex("net"),
        vertex("db", "net", "filtered-out"),
        vertex("shop/actions:before", "net", "db"),
        vertex("shop/chart:shop", "shop/actions:before"),
    ) == {("net", "db"), ("db", "shop")}


def test_records_that_disagree_on_the_order_are_still_drawn():
    assert len(arrows(vertex("a", "c"), vertex("b", "a"), vertex("c", "b"))) == 2


def test_a_crowded_box_keeps_its_troubled_node():
    vertices = [*(vertex(f"big/{n}") for n in range(20)), vertex("big/last", status="failed")]
    [box] = draw(vertices).boxes
    assert [box.label(each) for each in box.parts] == ["last", "0", "1"]
    assert box.worst.state.word == "failed"


def test_a_row_with_an_unchecked_part_is_not_green():
    unchecked = Vertex("shop/b", "terraform", "app", (), state("unchecked"), unchecked=True)
    assert draw([vertex("shop/a"), unchecked]).boxes[0].worst.state.tone == "none"


def test_each_unit_has_a_row_and_no_line_passes_through_another_dot():
    drawing = draw(
        [
            Vertex(n["name"], n.get("kind", "terraform"), n["layer"], n["needs"], state("in-sync"))
            for n in thirty()
        ]
    )
    boxes = drawing.box_of
    assert boxes["live/dns"].downstream == ["ingress", "storefront", "admin", "smoke-tests"]
    for arrow in drawing.arrows:
        source, target = boxes[arrow.source], boxes[arrow.target]
        assert source.row < target.row
        between = (each for each in drawing.boxes if source.row < each.row < target.row)
        assert source.lane not in {each.lane for each in between}
