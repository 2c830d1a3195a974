import pytest

from dunnage.host import is_loopback

LOCAL = [
    "localhost",
    "LOCALHOST:5000",
    "a.localhost",
    "127.0.0.1",
    "127.8.0.1:80",
    "::1",
    "[::1]:80",
]
REMOTE = [None, "", "127.example.test", "localhost.test:80", "10.0.0.1", "[2001:db8::1]", "0.0.0.0"]


@pytest.mark.parametrize("address", [*LOCAL, *REMOTE])
def test_loopback_is_told_from_a_name_or_an_address(address):
    assert is_loopback(address) == (address in LOCAL)
