"""The page's server, without a browser."""

import http.client
import os
import shlex
import shutil
import threading
from urllib.parse import urlsplit

import pytest

from cloudindex import Index
from cloudindex.web import uploads
from cloudindex.web.server import application
from tests.conftest import command
from tests.pictures import cloud, encoded, noise, save, scene
from tools.serving import key, serving


def client_of(index, port=8000):
    """A function that asks for a path under api/. It posts if it is given `data` or `json`."""
    client = application(index, port, "secret").test_client()

    def ask(path, data=None, json=None, **fields):
        method = "GET" if data is None and json is None else "POST"
        address = f"http://127.0.0.1:{port}/secret/api/{path}"
        return client.open(address, method=method, data=data, json=json, query_string=fields)

    return ask


@pytest.fixture
def ask(index):
    return client_of(index)


def names(answer):
    return [card["name"] for card in answer.json["cards"]]


def test_only_its_own_page_and_user_are_served(index):
    with serving(index.path) as address:
        parts = urlsplit(address)

        def fetch(path=parts.path, method="GET", **headers):
            connection = http.client.HTTPConnection(parts.netloc, timeout=30)
            connection.request(method, path, None, headers)
            return connection.getresponse()

        assert parts.hostname == "127.0.0.1" and fetch().status == 200
        assert fetch(Host="rebound.example").status == fetch(Origin="http://other.example").status == 403
        assert fetch(Host="127.0.0.1").status == 403
        for path in ("/", "/api/images", "/guess/static/page.js", "/%C3%A9/"):
            refusal = fetch(path)
            assert refusal.status == 403 and refusal.read().startswith(b"Open the whole address")
        assert fetch(f"{parts.path}api/uploads", "POST", **{"Content-Length": str(200 << 20)}).status == 413


def test_port_80_is_left_out_of_the_host(index):
    client = application(index, 80, "secret").test_client()
    headers = {"Host": "localhost", "Origin": "http://localhost"}
    assert client.get("/secret/api/revision", headers=headers).status_code == 200


def test_only_indexed_images_are_read(index, folder, ask):
    index.sync(folder)
    secret = save(noise(0), folder.parent / "secret.png")
    assert ask(f"picture/{key('a/0.png')}").mimetype == "image/jpeg"
    for name in (key("../secret.png"), key(secret), "not-base64"):
        assert ask(f"picture/{name}").status_code == ask("search", {"key": name}).status_code == 404
    plain = ask("search", {"key": key("b/1.png")})
    assert ask("search", {"key": key("b/1.png"), "relevant": key(secret)}).json == plain.json


def test_listings_are_ordered_and_filtered(index, ask):
    dates = {"b/10": "2023-01-05", "B/9": "2024-06-30T10:00:00", "~/x/Café": None, "b/2": "2024-07-01"}
    index.add_many((id, cloud(n), date and {"date": date}) for n, (id, date) in enumerate(dates.items()))
    assert names(ask("images")) == ["b/2", "B/9", "b/10", "~/x/Café"]
    assert names(ask("images", order="added")) == list(dates)
    assert names(ask("images", order="newest")) == ["b/2", "B/9", "b/10", "~/x/Café"]
    assert names(ask("images", order="oldest")) == ["b/10", "B/9", "b/2", "~/x/Café"]
    assert names(ask("images", since="2024", until="2024-06")) == ["B/9"]
    assert names(ask("images", name="CAFE\u0301 x")) == names(ask("images", folder=key("~/"))) == ["~/x/Café"]
    assert names(ask("search", {"key": key("b/2"), "folder": key("b/"), "name": "1"})) == ["b/10"]
    assert ask("folders", folder=key("~/")).json["below"] == [{"name": "x", "key": key("~/x/"), "files": 1}]
    assert ask("images", anchor=key("b/10")).json["place"] == 2
    assert "2024-06-30" in ask("images", since="June").text


def test_a_tiled_file_is_listed_once_and_opens_into_its_parts(tmp_path):
    with Index.create(tmp_path / "tiled", tile=64) as index:
        index.add("scan", save(scene("coffee", 128), tmp_path / "scan.png"))
        ask = client_of(index)
        [card] = ask("images").json["cards"]
        tiles = ask("images", file=card["key"]).json["cards"]
        assert card["parts"] == len(tiles) == len(index) > 1 and tiles[1]["file"] == card["key"]
        assert ask(f"picture/{tiles[1]['key']}", page=1).data == ask(f"picture/{card['key']}").data


def test_a_picture_that_goes_during_a_request_is_left_out(clouds, ask, monkeypatch):
    def then_remove(call, id):
        def racing(*arguments, **options):
            result = call(*arguments, **options)
            clouds.remove(id, missing_ok=True)
            return result

        return racing

    monkeypatch.setattr(clouds, "ids", then_remove(clouds.ids, "0/6"))
    assert [card and card["name"] for card in ask("images").json["cards"][:3]] == ["0/0", None, "0/12"]
    monkeypatch.setattr(clouds, "search", then_remove(clouds.search, "0/12"))
    found = names(ask("search", {"key": key("0/0")}))
    assert len(found) == 59 and "0/12" not in found


def test_gone_marks_and_a_mark_on_the_query_are_passed_over(clouds, ask):
    marks = {"relevant": key("gone"), "irrelevant": key("0/0")}
    assert ask("search", {"key": key("0/0")} | marks).json == ask("search", {"key": key("0/0")}).json


def test_the_oldest_upload_gives_way(ask, monkeypatch):
    pictures = [encoded(noise(seed), "BMP") for seed in range(3)]
    monkeypatch.setattr(uploads, "MAX_HELD", 2 * len(pictures[0]))
    first, *others = (ask("uploads", picture).json["upload"] for picture in pictures)
    assert "drop or paste it again" in ask(f"uploads/{first}").text
    assert [ask(f"uploads/{name}").status_code for name in others] == [200, 200]


def test_the_remedy_for_a_moved_folder_works(index, folder, ask):
    index.sync(folder, name="my photos")
    moved = folder.rename(folder.with_name("moved"))
    [source] = ask("index").json["sources"]
    assert source["away"] and ask("images").json["cards"][0]["state"] == "missing"
    command(*(moved if word == "NEW_PLACE" else word for word in shlex.split(source["remedy"])[1:]))
    assert ask("images").json["cards"][0]["state"] == "unchanged"


def spare_copies(ask, **filters):
    """The list that "all but the first" makes."""
    held = {"choices": {}, "families": {}}
    for group in ask("duplicates", all=1, wait=60, **filters).json["groups"]:
        for card in group["cards"]:
            if card["evidence"]["redundant"]:
                held["choices"][card["key"]] = {"version": card["version"], "family": card["family"]}
                versions = group["families"][card["family"]]
                held["families"][card["family"]] = {"versions": versions, "confirmed": False}
    return held


@pytest.fixture
def pair(index, folder):
    """A picture, and a smaller copy of it."""
    paths = save(scene("coffee"), folder / "a/large.png"), save(scene("coffee", 96), folder / "b/small.png")
    index.sync(folder)
    return paths


def replace_with_link(path, target):
    path.unlink()
    path.symlink_to(target)


@pytest.mark.parametrize("built_again", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda large, small: small.unlink(),
        lambda large, small: save(noise(9), small),
        lambda large, small: large.unlink(),
        lambda large, small: save(noise(9), large),
        replace_with_link,
    ],
    ids=["copy deleted", "copy edited", "original deleted", "original edited", "original now a link"],
)
def test_a_choice_is_dropped_once_it_is_no_spare_copy(index, pair, ask, change, built_again):
    held = spare_copies(ask)
    assert ask("chosen/lines", json=held).text == f"{pair[1]}\n"
    change(*pair)
    if built_again:
        index.sync()
    checked = ask("chosen", json=held).json
    assert checked["kept"] == [] and [each["name"] for each in checked["dropped"]] == ["b/small.png"]
    assert ask("chosen/lines", json=held).status_code == 409


def test_one_file_under_two_names_is_no_copy_of_itself(index, folder, ask):
    index.add_many([("one", folder / "a/0.png"), ("two", folder / "a/0.png")])
    versions = {key(id): index[id].digest for id in index}
    choices = {key("two"): {"version": index["two"].digest, "family": "f"}}
    held = {"choices": choices, "families": {"f": {"versions": versions, "confirmed": False}}}
    assert ask("chosen", json=held).json["kept"] == []


def test_a_file_ticked_outside_duplicates_is_marked_if_it_leaves_no_full_copy(index, pair, folder, ask):
    def last(*ids):
        held = {"choices": {key(id): {"version": index[id].digest} for id in ids}, "families": {}}
        kept = ask("chosen", json=held).json["kept"]
        assert len(kept) == len(ids)
        return [card["name"] for card in kept if card["last"]]

    assert last("b/small.png") == [] and last("a/large.png") == ["a/large.png"]
    assert last("a/0.png", "b/small.png") == ["a/0.png"]
    shutil.copy(pair[0], folder / "again.png")
    index.sync()
    assert last("a/large.png") == [] and len(last("a/large.png", "again.png", "b/small.png")) == 3
    (folder / "again.png").unlink()
    assert last("a/large.png") == ["a/large.png"]


def test_only_copies_within_the_filters_are_offered(pair, ask):
    assert list(spare_copies(ask, folder=key("b/"))["choices"]) == [key("b/small.png")]
    assert spare_copies(ask, folder=key("a/"))["choices"] == {}


def test_odd_paths_are_exact_or_refused(index, folder, ask):
    def held(*ids):
        return {"choices": {key(id): {"version": index[id].digest} for id in ids}, "families": {}}

    latin, broken = os.fsdecode(b"caf\xe9 .png"), "two\nlines.png"
    for name in (latin, broken):
        shutil.copy(folder / "a/0.png", folder / name)
    index.sync(folder)
    paths = [os.fsencode(folder / name) for name in (latin, broken)]
    assert ask("chosen/nul", json=held(latin, broken)).data == b"\0".join([*paths, b""])
    assert ask("chosen/lines", json=held(latin)).data == paths[0] + b"\n"
    assert "not UTF-8" in ask("chosen/text", json=held(latin)).text
    assert "line break" in ask("chosen/lines", json=held(broken)).text
    assert ask("chosen", json=["no list"]).status_code == 400


def test_slow_duplicates_report_progress_and_say_when_a_build_overtook_them(index, pair, ask, monkeypatch):
    find, (found, may_end) = index.duplicates, (threading.Event(), threading.Event())

    def slow(edits, progress):
        groups = find(edits=edits)
        progress(1, 4)
        found.set()
        may_end.wait(60)
        return groups

    monkeypatch.setattr(index, "duplicates", slow)
    ask("duplicates", wait=0)
    assert found.wait(60) and ask("duplicates", wait=0).json == {"progress": [1, 4]}
    index.remove("a/large.png")
    may_end.set()
    overtaken, fresh = (ask("duplicates", wait=60).json for _ in range(2))
    assert overtaken["stale"] and not overtaken["groups"][0]["cards"][0]["evidence"]["redundant"]
    assert not fresh["stale"] and fresh["total"] == 0
