from dunnage.verbs.report.verdicts import state
from dunnage.web.graph import Vertex, draw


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
