import http.client
import threading

import pytest

from dunnage.errors import DunnageError, Problem
from dunnage.state.drift import DriftCheck
from dunnage.web.pages import drift_page
from dunnage.web.server import PageServer
from tests.web.samples import WHEN, record


@pytest.fixture
def server():
    record("shop", [{"name": "network"}])
    with PageServer(with_zarf=False) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def ask(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as answer:
        return answer.status, answer.headers, answer.read().decode()


def test_it_needs_its_host_and_its_token(server):
    code, headers, _ = ask(server, f"/shop?token={server.token}")
    page, cookie = headers["Location"], headers["Set-Cookie"].partition(";")[0]
    assert (code, page) == (303, f"{server.root}shop")
    assert f"Path={server.root}; HttpOnly" in headers["Set-Cookie"]
    assert server.server_address[0] == "127.0.0.1"

    code, headers, body = ask(server, page, Cookie=f"other=1; {cookie}")
    assert code == 200
    assert "network" in body
    assert server.token not in body
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert ask(server, page, "HEAD", Cookie=cookie)[::2] == (200, "")

    for code, headers, body in (
        ask(server, page),
        ask(server, "/?token="),
        ask(server, "/?token=%C3%A9%FF"),
        ask(server, page, Cookie=cookie[:-1]),
        ask(server, page, Cookie=cookie, Host=f"elsewhere.test:{server.port}"),
        ask(server, f"/?token={server.token}", Host="127.0.0.1:1"),
    ):
        assert (code, headers["Set-Cookie"]) == (403, None)
        assert "network" not in body
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        code, headers, _ = ask(server, page, method, Cookie=cookie)
        assert (code, headers["Allow"]) == (405, "GET, HEAD")


def test_it_reads_the_records_at_each_request(server):
    cookie = f"dunnage={server.token}"
    code, _, body = ask(server, f"{server.root}later", Cookie=cookie)
    assert code == 404
    assert "nothing named later is deployed" in body
    record("later", [{"name": "queue"}])
    assert "queue" in ask(server, f"{server.root}later", Cookie=cookie)[2]
    assert 'href="./later"' in ask(server, server.root, Cookie=cookie)[2]


def test_a_port_in_use_is_explained(server):
    with pytest.raises(DunnageError, match=f"cannot listen on port {server.port}"):
        PageServer(server.port)


def test_an_earlier_check_does_not_pass_for_one_that_failed():
    record("shop", [{"name": "a"}], [{"node": "a", "kind": "terraform", "status": "in-sync"}])
    failed = DriftCheck(deployment="shop", checked=WHEN, problems=(Problem("it is locked"),))
    page = drift_page([failed], None)
    assert "it is locked" in page
    assert '<li class="box none" data-name="a">' in page
    assert "</i>in sync" not in page
