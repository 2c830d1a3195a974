"""The page in a real browser, in a network namespace that has only loopback."""

import json
import os
from contextlib import contextmanager

import pytest

from dunnage.verbs.overview import overview
from dunnage.web.pages import plan_page, status_page
from tests.bed.browser import chromium
from tests.bed.cli import Cli, package, root, wait_until, write
from tests.bed.offline import network_namespace
from tests.web.samples import change, large, managed, plan_of, record, story, thirty, zarfs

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
MISALIGNED = """[...document.querySelectorAll('.dot')].filter((dot, index) => {
  const row = document.querySelectorAll('.box')[index].getBoundingClientRect();
  const at = dot.getBoundingClientRect();
  return at.top < row.top || at.bottom > row.bottom;
}).length"""
OUT_OF_VIEW = """
[...document.querySelectorAll('main :is(.state, .notice, td, code, .name, select)')]
  .filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth)
  .map(e => e.textContent)"""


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
        assert browser.texts(".box.warn > .state") == ["≠drifted"]
        assert "2 create" in browser.texts(".history .tally")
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
        assert browser.texts("td")[:3] == ["demo", "demo 1.0.0", "✓deployed"]
        assert browser.texts("td .state")[1] == "≠drifted"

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
    assert browser.texts(".band") == ["INFRA", "PLATFORM", "APP"]
    assert len(browser.texts(".box")) == 200
    assert browser.value(MISALIGNED) == 0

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
    assert browser.texts(".near .name") == [f"service-{n}" for n in range(49, 200)]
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


def show(browser, folder, page):
    (file := folder / f"{len(list(folder.iterdir()))}.html").write_text(page)
    browser.open(file.as_uri())


def choose(browser, selector, value):
    browser.value(
        f"{{const e = document.querySelector('{selector}'); e.value = '{value}';"
        "e.dispatchEvent(new Event('input', {bubbles: true}))}"
    )


def test_at_390_pixels_nothing_is_out_of_view(browser, tmp_path, monkeypatch):
    record("platform", thirty())
    story("shop")
    found = [*overview(with_zarf=False), managed("shop"), zarfs(monkeypatch)]
    many = [change(f"aws_s3_object.page_with_a_long_name_{n}", etag=(1, 2)) for n in range(400)]
    plan = plan_of({"site": many, "db": [change("aws_db_instance.main", "replace")]})
    browser.resize(390, 844)
    try:
        for page, wanted in (
            (status_page(found[:1]), "smoke-tests"),
            (status_page(found[1:2]), "VolumeLimitExceeded"),
            (status_page(found[2:3]), "kubectl patch packages."),
            (status_page(found[3:]), "by zarf · sampler 1.0.0"),
            (status_page(found, served=True, listing=True), "managed in team: awaiting approval"),
            (plan_page(plan), "aws_db_instance.main"),
        ):
            show(browser, tmp_path, page)
            assert wanted in browser.texts("main")[0]
            assert browser.value(OUT_OF_VIEW) == []
            assert browser.value("document.documentElement.scrollWidth") == 390
            assert browser.value(MISALIGNED) == 0
            assert browser.complaints == []
        assert browser.texts(".destroyed code") == ["aws_db_instance.main"]
        top = browser.value("document.querySelector('.destroyed').getBoundingClientRect().bottom")
        assert top < 844
    finally:
        browser.resize(1280, 900)


def test_tracing_and_filters_after_going_back(browser, tmp_path):
    record("platform", thirty())
    show(browser, tmp_path, status_page(overview("platform", with_zarf=False)))
    browser.value("document.querySelector('.box[data-name=\"live/cache\"] a').focus()")
    listed = "search, storefront, smoke-tests"
    assert browser.texts(".trace") == [f"Downstream of live/cache (3): {listed}"]
    assert f"Downstream (3): {listed}" in browser.texts("[data-name='live/cache'] .remark")

    def shown():
        return browser.texts(".searchable summary strong")

    @contextmanager
    def and_back():
        wanted = browser.value("location.href")
        yield
        browser.back()
        assert browser.value("location.href") == wanted

    browser.press("/")
    browser.type("live")
    choose(browser, "[name=layer]", "infra")
    units = ["live/vpc", "live/dns", "live/db", "live/cache"]
    assert shown() == units
    with and_back():  # a link to a part that the filter hides
        browser.value("document.querySelector('.box[data-name=admin] a').click()")
        assert len(shown()) == 30
    wait_until(lambda: shown() == units, "the filter is back")
    with and_back():
        show(browser, tmp_path, plan_page(plan_of({})))
    wait_until(lambda: shown() == units, "the filter is back")
    assert browser.value("document.querySelector('input').value") == "live"


def test_two_revisions_are_compared(browser, tmp_path):
    story("shop")
    show(browser, tmp_path, status_page(overview("shop", with_zarf=False)))
    choose(browser, "[name=from]", 4)
    assert browser.texts(".comparison") == []
    choose(browser, "[name=to]", 1)
    assert browser.texts(".comparison :is(h3, p, tbody tr)") == [
        "From revision 1 to revision 4",
        "Only part of the plan was applied in revision 4.",
        "package platform 2.3.0 platform 2.4.0",
        'vars.SIZE "small" "large"',
        "vars.PASSWORD not recorded not recorded",
        "aws_instance.web web ~update instance_type in revision 2 ±replace in revision 3",
    ]
    choose(browser, "[name=to]", 3)
    assert browser.texts(".comparison tbody tr") == ['vars.SIZE "medium" "large"']
    assert browser.complaints == []
