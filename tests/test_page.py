"""The page, in one headless browser: Chromium, or Firefox with CLOUDINDEX_TEST_BROWSER=firefox."""

import dataclasses
import os
import re
import shutil
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from cloudindex import Index, presets
from cloudindex.web.server import listen
from tests.pictures import cloud, encoded, noise, save, scene, tile
from tests.test_words import halves, toy_cloud, toy_texts
from tools.serving import QUIET_BROWSER

MARKUP = "<img src=x onerror=document.title='hacked'>.png"
FIREFOX = os.environ.get("CLOUDINDEX_TEST_BROWSER") == "firefox"
PROGRAMS = ("firefox-esr", "firefox") if FIREFOX else ("chromium", "chromium-browser", "google-chrome")
CROP = encoded(scene("chelsea").crop((30, 20, 150, 110)))

chromium_only = pytest.mark.skipif(FIREFOX, reason="its driver misses downloads and cancelled requests")

expect.set_options(timeout=30_000)


@contextmanager
def served(index):
    """The address of an index's page. The server ends with the tests."""
    with Index.open(index.path) as reader:
        server, address = listen(reader)
        threading.Thread(target=server.run, daemon=True).start()
        yield address


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program and not os.environ.get("CI"):
        pytest.skip(f"{PROGRAMS[0]} is not installed")
    with sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, since a new one costs more than most of them."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: "://127.0.0.1:" in request.url or problems.append(request.url))
    return page, problems


@pytest.fixture
def page(tab):
    page, problems = tab
    page.set_viewport_size({"width": 1100, "height": 640})
    yield page
    page.unroute_all(behavior="ignoreErrors")
    found, problems[:] = problems[:], []
    assert found == []


@pytest.fixture
def visit(page):
    """A function that opens an index's page under a new address, and so with nothing remembered."""
    with ExitStack() as servers:

        def open_page(index, state=""):
            page.goto(servers.enter_context(served(index)) + state)
            loaded(page)

        yield open_page


@pytest.fixture(scope="module")
def photos(gallery, tmp_path_factory):
    folder = shutil.copytree(gallery, tmp_path_factory.mktemp("page") / "pictures")
    save(scene("coffee").reduce(2), folder / "a" / MARKUP)
    save(tile("grass", 15), folder / os.fsdecode(b"a/caf\xe9.png"))
    with Index.create(folder.with_name("index"), regions=True) as index:
        index.sync(folder, metadata=lambda path: {"note": "<script>alert(1)</script>"})
        yield index


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("many") / "index") as index:
        index.add_many((f"{n // 100}/{n}", cloud(n, n % 6)) for n in range(600))
        yield index


def loaded(page):
    expect(page.locator("#content")).to_have_attribute("aria-busy", "false")


def press(scope, name, role="button"):
    scope.get_by_role(role, name=name, exact=True).click()


def tap(page, id, name, clicks=1):
    """Click a card's button where it is. Firefox's driver would first scroll it to the middle."""
    button = card(page, id).get_by_role("button", name=name, exact=True)
    expect(button).to_be_in_viewport()
    box = button.bounding_box()
    page.mouse.click(box["x"] + 8, box["y"] + 8, click_count=clicks)


def card(page, id):
    return page.locator("#content .card").filter(has=page.get_by_label(f"Open {id}", exact=True))


def drawn(page):
    return page.locator("#content .card").evaluate_all("cards => cards.map(each => each.card.name)")


def expect_first(page, id):
    expect(page.locator("#content .picture").first).to_have_attribute("aria-label", f"Open {id}")
    loaded(page)


def search_with(page, id):
    tap(page, id, "Similar")
    expect(page.locator("#asked")).to_have_text(id)
    expect_first(page, id)


def scroll_to(page, top):
    page.evaluate("top => new Promise(done => { scrollTo(0, top); requestAnimationFrame(done); })", top)


def expect_scrolled(page, top):
    expect(page.locator("html")).to_have_js_property("scrollTop", top)


def in_sight(page):
    """The name of a card that is wholly in sight."""
    script = "cards => cards.find(each => each.getBoundingClientRect().top > 110).card.name"
    return page.locator("#content .card").evaluate_all(script)


def drag(page, frame, *shares):
    box = page.locator(frame).bounding_box()
    left, top, right, bottom = shares
    page.mouse.move(box["x"] + left * box["width"], box["y"] + top * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + right * box["width"], box["y"] + bottom * box["height"])
    page.mouse.up()


def saved(page, label="Save as a file"):
    with page.expect_download() as download:
        press(page, label)
    return Path(download.value.path()).read_bytes()


def test_names_and_fields_stay_text(page, visit, photos):
    visit(photos)
    expect(card(page, "a/caf\\udce9.png").locator("img")).to_have_js_property("naturalWidth", 128)
    card(page, f"a/{MARKUP}").locator(".picture").click()
    expect(page.locator("#viewer")).to_contain_text(re.compile(f"{re.escape(MARKUP)}.*<script>alert"))
    assert page.title() == "Browse · cloudindex"


def test_back_and_reload_bring_back_search_marks_and_place(page, visit, many):
    visit(many)
    scroll_to(page, 5000)
    expect(card(page, "0/86")).to_be_visible()
    query = in_sight(page)
    search_with(page, query)
    press(page, "Show more")
    expect(page.get_by_text("The best 120 results")).to_be_visible()
    scroll_to(page, 5000)
    marked = in_sight(page)
    tap(page, marked, "Wrong")
    search_with(page, marked)
    expect(page.locator("#marks .mark")).to_have_count(0)
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(card(page, marked).get_by_label("Wrong")).to_have_attribute("aria-pressed", "true")
        expect_scrolled(page, 5000)
    page.go_back()
    expect(page.locator("#query")).to_be_hidden()
    expect(card(page, query)).to_be_in_viewport()
    expect_scrolled(page, 5000)


def test_marks_move_nothing_until_asked_and_are_undone_singly(page, visit, photos):
    visit(photos)
    search_with(page, "brick/1.png")
    assert card(page, "brick/1.png").get_by_label("Wrong").count() == 0
    before = drawn(page)
    wrong, undone, right = before[1], before[2], before[7]
    place = card(page, right).bounding_box()
    tap(page, wrong, "Wrong", clicks=1 if FIREFOX else 2)  # Its driver makes no double click.
    tap(page, undone, "Wrong")
    tap(page, right, "Right")
    page.get_by_label(f"Undo “wrong” on {undone}").click()
    expect(page.locator("#tally")).to_have_text("1 right, 1 wrong")
    assert drawn(page) == before and card(page, right).bounding_box() == place
    press(page, "Update results")
    expect(page.get_by_text("with 2 marks")).to_be_visible()
    assert drawn(page)[1] == right and wrong not in drawn(page) and undone in drawn(page)
    page.go_back()
    expect(card(page, wrong)).to_be_visible()


def test_by_keyboard_alone(page, visit, photos):
    visit(photos)
    card(page, "brick/0.png").locator(".picture").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("s")
    expect_first(page, "brick/1.png")
    second = drawn(page)[1]
    for key in ("ArrowRight", "n", "ArrowDown", "y", "z", "c"):
        page.keyboard.press(key)
    expect(page.locator("#tally")).to_have_text("0 right, 1 wrong")
    expect(page.locator("#chosen-count")).to_have_text("1")
    page.keyboard.press("u")
    expect(card(page, second)).to_have_count(0)
    expect(card(page, "brick/1.png").locator(".picture")).to_be_focused()
    page.locator("#frame .fit").focus()
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#whole")).to_be_visible()


def test_a_box_tells_its_source_from_look_alikes_and_shows_why(page, visit, photos):
    visit(photos, "#name=astro")
    card(page, "scenes/astronaut.jpg").locator(".picture").click()
    press(page, "Search with a part")
    drag(page, "#viewer .fit", 0.2, 0.1, 0.65, 0.5)
    expect(page.locator("#content .box.found")).to_have_count(1)
    expect(page.locator("#content .box.alike").first).to_be_visible()
    box = page.locator("#frame .box").get_attribute("style")
    drag(page, "#frame .fit", 0.1, 0.4, 0.6, 0.9)
    expect(page.locator("#frame .box")).not_to_have_attribute("style", box)
    loaded(page)
    page.go_back()
    expect(page.locator("#frame .box")).to_have_attribute("style", box)
    page.get_by_label("Show why").check()
    expect(page.locator(".why.lit").first).to_be_visible()
    expect(page.get_by_text("yellow parts are like the query")).to_be_visible()


@pytest.mark.parametrize("event, field", [("drop", "dataTransfer"), ("paste", "clipboardData")])
def test_a_dropped_or_pasted_crop_finds_its_source_and_outlives_a_reload(page, visit, photos, event, field):
    visit(photos, "#view=chosen")
    script = """([bytes, name, field]) => {
        const value = new DataTransfer();
        value.items.add(new File([new Uint8Array(bytes)], "crop.png"));
        document.dispatchEvent(Object.defineProperty(new Event(name), field, { value }));
    }"""
    page.evaluate(script, [list(CROP), event, field])
    expect_first(page, "scenes/chelsea.jpg")
    page.reload()
    expect(card(page, "scenes/chelsea.jpg")).to_contain_text("Source")
    expect(page.locator("#frame img")).to_have_js_property("naturalWidth", 120)


@chromium_only
def test_an_upload_may_move_and_never_replaces_a_later_search(page, visit, photos, tmp_path):
    visit(photos)
    (crop := tmp_path / "crop.png").write_bytes(CROP)
    page.set_input_files("#file", crop)
    expect_first(page, "scenes/chelsea.jpg")
    crop.unlink()
    press(page.locator("#content .card").nth(1), "Wrong")
    press(page, "Update results")
    expect(page.get_by_text("with 1 mark")).to_be_visible()

    slow = []
    page.route("**/api/uploads", lambda route: slow.append(route))
    with page.expect_request("**/api/uploads"):
        page.set_input_files("#file", {"name": "slow.png", "mimeType": "image/png", "buffer": CROP})
    with page.expect_event("requestfailed", lambda request: request.url.endswith("uploads")):
        search_with(page, "scenes/chelsea.jpg")


def test_a_failure_shows_in_sight_and_leaves_the_grid(page, visit, many):
    visit(many)
    scroll_to(page, 2000)
    before = drawn(page)
    page.set_input_files("#file", {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"words"})
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg: not a JPEG")
    page.route("**/api/search", lambda route: route.abort())
    query = in_sight(page)
    tap(page, query, "Similar")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert drawn(page) == before
    page.unroute_all()
    press(page, "Try again")
    expect_first(page, query)


def test_any_picture_is_near_opens_large_and_closes_to_its_place(page, visit, many):
    visit(many)
    page.get_by_label("Go to picture number").fill("437")
    page.keyboard.press("Enter")
    expect(card(page, "4/436").locator(".picture")).to_be_focused()
    assert len(drawn(page)) < 40
    top = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer h2")).to_have_text("4/436")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer h2")).to_have_text("4/437")
    page.go_back()
    expect(card(page, "4/437").locator(".picture")).to_be_focused()
    expect_scrolled(page, top)
    page.set_viewport_size({"width": 390, "height": 640})
    expect(card(page, "4/437")).to_be_in_viewport()
    page.set_viewport_size({"width": 1100, "height": 640})
    page.locator("#folders a").nth(2).click()
    expect_first(page, "2/200")
    page.get_by_label("Name holds").fill("77")
    page.keyboard.press("Enter")
    expect_first(page, "2/277")


def test_marks_made_in_the_viewer_stay_when_it_closes(page, visit, many):
    visit(many)
    search_with(page, "0/1")
    page.locator(".picture").nth(1).click()
    press(page.locator("#viewer"), "Right")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("#tally")).to_have_text("1 right, 0 wrong")


def test_the_page_follows_a_build(page, visit, index, folder):
    visit(index)
    expect(page.get_by_text("This index is empty")).to_be_visible()
    index.sync(folder)
    search_with(page, "a/0.png")
    press(card(page, "b/1.png"), "Right")
    press(page, "Update results")
    expect(page.get_by_text("with 1 mark")).to_be_visible()
    (folder / "b/1.png").unlink()
    save(noise(9, (20, 30)), folder / "a/2.png")
    index.sync(folder)
    expect(card(page, "b/1.png")).to_have_count(0)
    expect(card(page, "a/2.png").locator("img")).to_have_js_property("naturalWidth", 20)
    expect(page.locator("#marks .mark")).to_have_count(0)
    folder.rename(folder.with_name("moved"))
    press(page, "Browse", "link")
    expect(card(page, "a/0.png")).to_contain_text("File is missing")
    expect(page.locator("#away")).to_contain_text("cloudindex build NEW_PLACE")


def test_browsing_keeps_its_place_while_pictures_go(page, visit, clouds):
    visit(clouds, "#at=61")
    expect(card(page, "3/3").locator(".picture")).to_be_focused()
    height = card(page, "3/3").bounding_box()["y"]
    for group in (0, 1):
        clouds.remove(*clouds.ids({"group": group})[:17])
        expect(page.get_by_text(f"of {len(clouds)}")).to_be_visible()
        assert card(page, "3/3").bounding_box()["y"] == height


@pytest.fixture
def copied(index, folder):
    """Two pictures in a/, each with a smaller copy in b/."""
    for name in ("coffee", "rocket"):
        save(scene(name), folder / f"a/{name}.png")
        save(scene(name, 96), folder / f"b/{name}.png")
    index.sync(folder)
    return index


@chromium_only
def test_the_chosen_list_never_names_a_last_copy(page, visit, copied, folder):
    visit(copied, "#view=duplicates")
    expect(card(page, "b/coffee.png")).to_contain_text(re.compile(r"Near copy.*96 . 64.*kB.*PNG"))
    expect(card(page, "b/coffee.png").locator(".path mark")).to_have_text("b")
    press(page, "Choose all but the first, in every group")
    expect(page.locator("#chosen-count")).to_have_text("2")
    press(page, "Chosen 2", "link")
    assert sorted(saved(page).splitlines()) == [bytes(folder / f"b/{n}.png") for n in ("coffee", "rocket")]
    (folder / "a/coffee.png").unlink()
    copied.sync()
    expect(page.get_by_text("b/coffee.png: no other copy of it would be left")).to_be_visible()
    page.reload()
    assert saved(page, "Save for xargs -0") == bytes(folder / "b/rocket.png") + b"\0"
    press(page, "Copy paths")
    expect(page.locator("#told")).to_have_text("Copied 1 path.")
    page.evaluate("void (document.onpaste = event => document.title = event.clipboardData.getData('text'))")
    page.keyboard.press("Control+v")
    expect(page).to_have_title(str(folder / "b/rocket.png"))
    press(page, "Clear the list")
    expect(page.get_by_text("No file is chosen")).to_be_visible()


def test_choosing_every_copy_needs_a_second_thought(page, visit, copied):
    visit(copied, "#view=duplicates")
    card(page, "b/coffee.png").get_by_role("checkbox").check()
    press(page, "Browse", "link")
    expect(page.locator("#content .cards")).to_be_visible()
    original = card(page, "a/coffee.png").get_by_role("checkbox")
    original.click()
    press(page, "Cancel")
    expect(original).not_to_be_checked()
    original.click()
    press(page, "Choose it anyway")
    press(page, "Chosen 2", "link")
    expect(page.get_by_text("No other copy would be left")).to_have_count(2)


@chromium_only
def test_a_picture_ticked_in_browse_does_not_slip_into_a_list_of_spare_copies(page, visit, copied):
    visit(copied)
    card(page, "a/0.png").get_by_role("checkbox").check()
    press(page, "Duplicates", "link")
    press(page, "Choose all but the first, in every group")
    press(page, "Chosen 3", "link")
    expect(page.locator("#content .warning")).to_contain_text("1 file has no full copy")
    expect(page.locator(".files li").first).to_contain_text("0.pngNo other copy would be left")
    press(page, "Save as a file")
    press(page, "Cancel")
    page.locator(".files li button").first.click()
    expect(page.locator("#content .warning")).to_have_count(0)
    assert len(saved(page).splitlines()) == 2


def test_copies_among_results_are_named_hidden_or_alone(page, visit, copied):
    visit(copied)
    search_with(page, "a/coffee.png")
    expect(card(page, "b/coffee.png")).to_contain_text("Near copy")
    page.locator("#copies").select_option("Hide copies")
    expect(card(page, "b/coffee.png")).to_have_count(0)
    page.locator("#copies").select_option("Only its copies")
    expect_first(page, "b/coffee.png")
    assert len(drawn(page)) == 1


def test_words_are_offered_where_the_preset_has_them(page, visit, many, tmp_path, monkeypatch):
    visit(many)
    expect(page.get_by_label("Search by words")).to_be_hidden()
    semantic = presets.LATEST["semantic"]
    first = dataclasses.replace(semantic.channels[0], extractor=toy_cloud, network=None)
    words = dataclasses.replace(semantic.words, embed=toy_texts, width=6, match=lambda each: each.clip(0))
    preset = dataclasses.replace(semantic, channels=(first, semantic.channels[1]), words=words)
    monkeypatch.setitem(presets.PRESETS, ("semantic", semantic.version), preset)
    monkeypatch.setitem(presets.LATEST, "semantic", preset)
    with Index.create(tmp_path / "toy", "semantic") as index:
        colours = {"one": (255, 128, 128), "two": (128, 255, 128), "three": (128, 128, 255)}
        index.add_many((id, halves(colour, 128)) for id, colour in colours.items())
        visit(index)
        page.get_by_label("Search by words").fill("green")
        page.keyboard.press("Enter")
        expect_first(page, "two")
        expect(card(page, "two")).to_contain_text("fits 100%")
        page.get_by_label("Search by words").fill("green on the right")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing clearly fits the words")).to_be_visible()


def test_a_narrow_window_shows_results_first(page, visit, photos):
    page.set_viewport_size({"width": 390, "height": 660})
    visit(photos)
    search_with(page, "brick/0.png")
    expect(page.locator("#content .card").nth(1)).to_be_in_viewport(ratio=1)
    expect(page.locator("#update")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
