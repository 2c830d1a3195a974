"""The page in a real browser, in a network namespace that has only loopback."""

import json
import os
from contextlib import contextmanager

import pytest

from tests.bed.browser import chromium
from tests.bed.cli import Cli, package, root, write
from tests.bed.offline import network_namespace
from tests.web.samples import large, record

pytestmark = pytest.mark.slow

NAME = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
ADDRESS = f'terraform_data.named["{NAME}"]'
SECRET = "correct-horse-battery"
MAIN = """
variable "name" {}
variable "folder" {}
variable "password" {}
data "local_file" "setting" { filename = "${var.folder}/setting" }
resource "terraform_data" "named" {
  for_each = toset([var.name])
  input    = data.local_file.setting.content
}
resource "terraform_data" "login" { input = "admin:${var.password}" }
output "name" { value = var.name }
output "password" {
  value     = var.password
  sensitive = true
}
"""
OVERLAPS = """(() => {
  const boxes = [...document.querySelectorAll('.box rect')].map(e => e.getBBox());
  const inside = (p, b) => p.x > b.x && p.x < b.x + b.width && p.y > b.y && p.y < b.y + b.height;
  const points = boxes.map(b => ({x: b.x, y: b.y + 1}));
  for (const arrow of document.querySelectorAll('.arrow'))
    for (let at = 2; at < arrow.getTotalLength(); at += 40) points.push(arrow.getPointAtLength(at));
  return points.filter(p => boxes.some(b => inside(p, b))).length
    + boxes.length - new Set(boxes.map(b => `${b.x},${b.y}`)).size;
})()"""


@pytest.fixture(scope="module")
def prefix():
    with network_namespace() as prefix:
        yield prefix


@pytest.fixture(scope="module")
def browser(tmp_path_factory, prefix):
    with chromium(tmp_path_factory.mktemp("browser"), prefix) as browser:
        yield browser


@contextmanager
def serving(cli, *arguments):
    process = cli.start("ui", *arguments)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        cli.finish(process)


def assert_inert(browser):
    assert browser.value("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        1,
        0,
    ]
    assert SECRET not in browser.value("document.documentElement.outerHTML")
    assert browser.complaints == []


def test_a_deployed_resource_named_script(browser, prefix, programs, tmp_path):
    cli = Cli(tmp_path, {"PATH": f"{programs.bin}{os.pathsep}{os.environ['PATH']}"}, prefix)
    inputs = {"name": NAME, "folder": str(tmp_path), "password": "${{ vars.PASSWORD }}"}
    definition = package(
        root("a", inputs=inputs),
        variables=[{"name": "PASSWORD", "sensitive": True, "default": SECRET}],
        engine={"name": "opentofu"},
        providerMirrors=[str(programs.provider_mirror)],
    )
    write(tmp_path, {"src/dunnage.yaml": definition, "src/a/main.tf": MAIN, "setting": "<b>old"})
    comment = cli("plan", "src", "--markdown", "--html", "plan.html").out
    assert comment.startswith("### Plan for <code>demo</code>\n\n**2 to create.**")
    assert SECRET not in comment
    cli("deploy", "src", "--confirm")
    write(tmp_path, {"setting": "<b>new"})
    cli("drift", "--html", "drift.html", code=2)

    def assert_shows_the_deployment():
        subject, field = browser.texts(".findings tbody tr")
        assert ADDRESS in subject
        assert field == 'input "<b>new" "<b>old"'
        assert ADDRESS in browser.texts(".resources td")
        assert browser.texts(".outputs td")[:2] == ["name", json.dumps(NAME)]
        assert browser.texts(".box.warn .word") == ["drifted"]
        assert "2 create" in browser.texts("[id$=history] td")
        assert_inert(browser)

    with serving(cli, "demo") as url:
        origin, token = url.split("demo?token=")
        browser.open(f"{origin}demo")
        assert browser.texts("body") == ["Open the address that `dunnage ui` printed."]
        browser.open(url)
        assert_shows_the_deployment()
        address = browser.value("location.href")
        assert token not in address + browser.value("document.cookie")
        assert browser.requests == [url, address]
        browser.open(browser.value("document.querySelector('nav a').href"))
        assert browser.texts("td")[:4] == ["demo", "demo 1.0.0", "✓deployed", "≠drifted"]

    for scripts in (True, False):
        browser.open(url := (tmp_path / "drift.html").as_uri(), scripts=scripts)
        assert_shows_the_deployment()
        assert browser.requests == [url]
        assert len(browser.texts(".tools")) == scripts
        browser.open(url := (tmp_path / "plan.html").as_uri(), scripts=scripts)
        assert "To create 2" in browser.texts(".figures div")
        assert ADDRESS in browser.texts(".subject code")
        assert 'input nothing "<b>old"' in browser.texts(".attributes tr")
        assert_inert(browser)
        assert browser.requests == [url]


def test_5000_resources_by_keyboard(browser, tmp_path):
    record("large", large())
    cli = Cli(tmp_path)
    assert "cannot write no/page.html" in cli("status", "--html", "no/page.html", code=1).err
    cli("status", "large", "--html", "page.html")
    browser.open((tmp_path / "page.html").as_uri())
    rows = ".resources tr[data-flags] td:first-child"
    assert "Resources 5,000" in browser.texts(".figures div")
    assert len(browser.texts(rows)) == 25  # those of the unhealthy node
    assert browser.texts(".band text") == ["infra", "platform", "app"]
    assert len(browser.texts(".box")) == 200
    assert browser.value(OVERLAPS) == 0

    browser.press("/")
    browser.type("B199X24Y")
    assert browser.texts(rows) == ["aws_s3_bucket.b199x24y"]
    browser.press("Escape")
    browser.type("bucket")
    assert browser.texts("output") == ["First 300 of 5,000 matches"]
    for key in ("Tab", "Tab", "U"):
        browser.press(key)
    assert browser.texts(rows) == ["aws_s3_bucket.b150x0y"]

    browser.value("document.querySelector('.box[data-name=service-50] a').focus()")
    assert browser.texts(".near .name") == ["service-49", "service-50", "service-51"]
    browser.press("Enter")
    assert "aws_s3_bucket.b50x3y" in browser.texts(rows)
    assert browser.complaints == []

    colours = set()
    for scheme in ("dark", "light"):
        browser.emulate(scheme)
        colours.add(browser.value("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
    browser.open((tmp_path / "page.html").as_uri(), scripts=False)
    browser.emulate(media="print")
    assert len(browser.texts(rows)) == 5000
    browser.emulate()
