"""The real server, over HTTP and in headless Chromium."""

import http.client
import os
import re
import shutil
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from cloudindex import Index
from tests.pictures import encoded, save, scene, tile
from tools.serving import QUIET_BROWSER, key, serving

MARKUP = "<img src=x onerror=document.title='hacked'>.png"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def pictures(gallery, tmp_path_factory):
    folder = shutil.copytree(gallery, tmp_path_factory.mktemp("page") / "pictures")
    save(scene("coffee").reduce(2), folder / MARKUP)
    save(tile("grass", 15), folder / os.fsdecode(b"caf\xe9.png"))
    return folder


@pytest.fixture(scope="module")
def address(pictures):
    with Index.create(pictures.with_name("index"), regions=True) as index:
        index.sync(pictures, metadata=lambda path: {"note": "<script>alert(1)</script>"})
    with serving(index.path) as started:
        yield started


def fetch(address, path=None, method="GET", body=None, **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    if body:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request(method, path or parts.path, body, headers)
    return connection.getresponse().status


def test_only_its_own_page_and_user_are_served(address):
    assert address.startswith("http://127.0.0.1:") and fetch(address) == 200
    assert fetch(address, Host="rebound.example") == fetch(address, Origin="http://other.example") == 403
    for path in (
        "/",
        "/api/images",
        f"/guess/api/picture/{key('brick/0.png')}",
        "/guess/static/page.js",
        "/%C3%A9/",
    ):
        assert fetch(address, path) == 403


def test_only_indexed_images_are_served(address, pictures):
    secret = save(scene("rocket"), pictures.parent / "secret.png")
    assert fetch(f"{address}api/picture/{key('brick/0.png')}") == 200
    for name in (key("../secret.png"), key(secret), "not-base64"):
        assert fetch(f"{address}api/picture/{name}") == 404
    assert fetch(f"{address}api/search", method="POST", body=urlencode({"relevant": key(secret)})) == 404


def test_uploads_are_limited(address):
    assert fetch(f"{address}api/preview", method="POST", **{"Content-Length": str(200 << 20)}) == 413


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER)


@pytest.fixture
def page(browser, address):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: "://127.0.0.1:" in request.url or problems.append(request.url))
        page.goto(address)
        expect(page.locator(".card")).to_have_count(32)
        yield page
        assert problems == []


def card(page, id):
    return page.locator(".card").filter(has=page.get_by_text(id, exact=True))


def expect_first(page, id):
    expect(page.locator("#status")).to_contain_text("The best")
    expect(page.locator(".card .id").first).to_have_text(id)


def test_browsing_shows_names_as_text(page):
    expect(card(page, MARKUP)).to_be_visible()
    assert "<script>" in card(page, MARKUP).get_attribute("title") and page.title() == "cloudindex"
    expect(page.locator(".card", has_text="caf").locator("img")).to_have_js_property("naturalWidth", 128)


def test_click_mark_and_copy(page, pictures):
    card(page, "grass/2.png").locator(".picture").click()
    expect_first(page, "grass/2.png")
    card(page, "grass/3.png").get_by_label("Wrong").click()
    expect(card(page, "grass/3.png")).to_have_count(0)
    card(page, "gravel/0.png").get_by_label("Right").click()
    expect(page.locator(".card .id").nth(1)).to_have_text("gravel/0.png")
    card(page, "gravel/0.png").get_by_role("checkbox").check()
    page.get_by_text("Copy 1 path").click()
    expect(page.locator("#status")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == str(pictures / "gravel/0.png")


@pytest.mark.parametrize(
    "event",
    ["new DragEvent('drop', {dataTransfer: data})", "new ClipboardEvent('paste', {clipboardData: data})"],
)
def test_drop_or_paste_a_crop(page, event):
    script = "bytes => { const data = new DataTransfer(); "
    script += "data.items.add(new File([new Uint8Array(bytes)], 'crop.png'));"
    page.evaluate(
        f"{script} document.dispatchEvent({event}); }}",
        list(encoded(scene("chelsea").crop((30, 20, 150, 110)))),
    )
    expect_first(page, "scenes/chelsea.jpg")
    expect(page.locator(".card .box").first).to_be_visible()


def test_drag_a_box_and_show_why(page):
    card(page, "scenes/astronaut.jpg").locator(".picture").click()
    expect(page.locator("#query")).to_have_js_property("naturalWidth", 256)
    frame = page.locator("#frame").bounding_box()
    page.mouse.move(frame["x"] + 60, frame["y"] + 20)
    page.mouse.down()
    page.mouse.move(frame["x"] + 180, frame["y"] + 130)
    page.mouse.up()
    expect(page.locator(".card .box").first).to_be_visible()
    page.get_by_label("Show why").check()
    expect(page.locator(".card img").first).to_have_attribute("src", re.compile("^blob:"))


def test_by_keyboard_alone(page):
    card(page, "brick/0.png").locator(".picture").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect_first(page, "brick/1.png")
    second = page.locator(".card .id").nth(1).inner_text()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("n")
    expect(card(page, second)).to_have_count(0)
    page.keyboard.press("y")
    expect(page.locator("#marks")).to_have_text("1 right, 1 wrong")
    page.locator("#frame").focus()
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#whole")).to_be_visible()


def test_duplicates(page):
    page.get_by_role("button", name="Duplicates").click()
    expect(page.locator("section .id")).to_have_text(["scenes/coffee.jpg", MARKUP])
    expect(page.locator("section h2")).to_have_text("2 near copies")


def test_empty_missing_and_error_states(page, index, folder):
    page.set_input_files("#file", {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"words"})
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg: not a JPEG")
    with serving(index.path) as other:
        page.goto(other)
        expect(page.locator("#status")).to_contain_text("This index is empty")
        index.sync(folder)
        (folder / "a/0.png").unlink()
        page.reload()
        expect(card(page, "a/0.png")).to_contain_text("Original is missing")
    page.get_by_role("button", name="Duplicates").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
