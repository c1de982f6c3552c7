"""`duplicates`, `copies`, and copies in searches and on the command line."""

import io
import json
import os
import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from cloudindex import ArgumentError, FolderError, Index
from cloudindex.copies import decoding, nominate, pair
from cloudindex.store.view import View
from tests.pictures import SCENES, cloud, encoded, ids, noise, save, scene
from tools import copies_unlike as unlike
from tools.copies_edits import COPIES, EDITS, edited_file
from tools.datasets import DATA, jpeg

COFFEE = scene("coffee", 400)


@pytest.fixture
def files(tmp_path):
    return tmp_path / "files"


@pytest.fixture
def synced(tmp_path, files):
    """Writes pictures or bytes by name, and gives the index of all so far."""
    with Index.create(tmp_path / "copies.index") as index:

        def sync(pictures):
            for name, picture in pictures.items():
                (files / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(picture, bytes):
                    (files / name).write_bytes(picture)
                else:
                    picture.save(files / name, quality=90)
            index.sync(files)
            return index

        yield sync


@pytest.fixture
def family(synced):
    """A photo and its copies, which are older than it and come before it by name; and other photos."""
    original = jpeg(COFFEE, 85)
    later = Image.open(io.BytesIO(original))
    copies = {
        "half.jpg": jpeg(later.reduce(2), 75),
        "mirrored.jpg": jpeg(ImageOps.flip(later), 95),
        "poor.jpg": jpeg(later, 25),
        "turned.png": later.rotate(90, expand=True),
    }
    others = {f"{name}.jpg": scene(name) for name in SCENES if name != "coffee"}
    return synced(copies | others | {"y.jpg": original, "z.jpg": original, "grey.jpg": COFFEE.convert("L")})


@pytest.fixture
def decoded(monkeypatch):
    """Grows with each picture that is decoded for a comparison."""
    calls, decode_page = [], decoding.decode_page
    monkeypatch.setattr(decoding, "decode_page", lambda *given: calls.append(1) or decode_page(*given))
    return calls


def summary(groups):
    return [(group.kind, group.copies) for group in groups]


def redundant(groups):
    return {member.id for group in groups for member in group.members if member.redundant}


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "cloudindex", *map(str, arguments)], capture_output=True)


def test_copies_are_grouped_behind_their_original_with_their_evidence(family, files):
    [group] = family.duplicates()
    assert (group.kind, group.copies[0], group.ids[-1]) == ("near", ("y.jpg", "z.jpg"), "half.jpg")
    assert (
        redundant([group])
        == set(group.ids[1:])
        == {"z.jpg", "half.jpg", "mirrored.jpg", "poor.jpg", "turned.png"}
    )
    first, twin, *_, half = group.members
    assert (first.copy, twin.copy, half.copy, half.of) == (None, "exact", "near", "y.jpg")
    assert (half.size, half.format, half.state) == (COFFEE.reduce(2).size, "JPEG", "unchanged")
    assert (
        half.bytes == (files / "half.jpg").stat().st_size and half.date == family["half.jpg"].metadata["date"]
    )
    assert summary(family.duplicates(0)) == [("exact", (("y.jpg", "z.jpg"),))]
    assert family.duplicates(1e9) == [group]
    family.refit()
    assert family.duplicates() == [group]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the shared data")
@pytest.mark.parametrize("name", ["burst", "grey-edit", "invoices", "pages", "screenshots", "shirts"])
def test_different_pictures_are_never_near(index, name):
    index.sync(DATA / "cases" / "not-copies" / name)
    assert len(index) > 1 and index.duplicates() == index.duplicates(50) == []


def test_a_crowd_of_one_template_is_sorted_out_in_linear_time(synced, monkeypatch):
    blank, pages = Image.new("RGB", (400, 300), "white"), {}
    blank.paste(scene("rocket", 200), (0, 0))
    for number in range(40):
        pages[f"{number}.png"] = page = blank.copy()
        unlike.ImageDraw.Draw(page).text((250, 250), f"No. {1000 + 37 * number}", "black", unlike.font(16))
    calls, unlikeness = [], pair.unlikeness
    monkeypatch.setattr(pair, "unlikeness", lambda *given: calls.append(1) or unlikeness(*given))
    index = synced(pages | {f"copy{number}.jpg": jpeg(pages[f"{number}.png"], 60) for number in (3, 31)})
    assert [group.ids for group in index.duplicates()] == [["3.png", "copy3.jpg"], ["31.png", "copy31.jpg"]]
    assert len(calls) <= 3 * 42


def test_a_batch_confirms_each_querys_own_copies(family):
    with_evidence = {f"held {name}": scene(name, 200) for name in SCENES[:3]}
    family.add_many(with_evidence.items())
    family.add_many((f"{id} again", jpeg(picture, 60)) for id, picture in with_evidence.items())
    asked = list(family)
    pages = dict(zip(asked, family.search_many(ids=asked, k=20), strict=True))
    for id in with_evidence:
        assert (f"{id} again", "near") in [(hit.id, hit.copy) for hit in pages[id]]
    with Index.open(family.path) as fresh:
        assert pages == {id: fresh.search(id=id, k=20) for id in asked}


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_turned_copies_are_found_in_a_crowd(synced, turn):
    pages = {f"{number}.png": COFFEE.resize((403, 269)) for number in range(6)}
    for number, page in enumerate(pages.values()):
        unlike.ImageDraw.Draw(page).text((250, 230), f"No. {1000 + 37 * number}", "white", unlike.font(16))
    index = synced(pages | {"turned.jpg": pages["4.png"].transpose(turn).reduce(1 + turn % 2)})
    assert [group.ids for group in index.duplicates()] == [["4.png", "turned.jpg"]]


def test_where_neither_has_lost_anything_the_name_and_then_the_age_decide(synced, files):
    pictures = {"b (1).png": ImageOps.mirror(COFFEE), "b.png": COFFEE, "a.png": ImageOps.flip(COFFEE)}
    synced(pictures)
    for age, name in enumerate(pictures):
        os.utime(files / name, (age, age))
    assert [group.ids for group in synced({}).duplicates()] == [["b.png", "a.png", "b (1).png"]]


def test_two_shots_at_one_quality_differ_by_their_noise_alone_and_saving_again_changes_nothing(synced):
    shots = [jpeg(shot, 75) for shot in unlike.still(np.random.default_rng(0), COFFEE)]
    index = synced(
        {"a.jpg": shots[0], "b.jpg": shots[1], "c.jpg": jpeg(Image.open(io.BytesIO(shots[0])), 75)}
    )
    assert [group.ids for group in index.duplicates()] == [["a.jpg", "c.jpg"]]


def test_no_chain_joins_different_pictures(synced):
    pixels = np.asarray(scene("rocket")).clip(0, 240)
    index = synced({f"{step}.png": Image.fromarray(pixels + step) for step in range(6)})
    groups = [[int(id[0]) for id in group.ids] for group in index.duplicates()]
    assert groups and all(abs(step - steps[0]) <= 2 for steps in groups for step in steps)


def test_many_copies_of_one_picture_are_one_group_among_many_others(index, monkeypatch):
    monkeypatch.setattr(nominate, "_ALL_PAIRS", 50)
    index.add_many((f"other{n}", noise(n)) for n in range(150))
    index.add_many((str(quality), jpeg(scene("rocket", 128), quality)) for quality in range(60, 96))
    [group] = index.duplicates()
    assert sorted(group.ids) == [str(quality) for quality in range(60, 96)]


def test_images_without_files_are_judged_on_their_evidence(index):
    page, changed = unlike.large_page(np.random.default_rng(0))
    large = COFFEE.resize((1603, 1069), Image.Resampling.BICUBIC)
    index.add_many([("page", encoded(page)), ("changed", changed), ("page as JPEG", jpeg(page, 50))])
    index.add_many([("photo", np.asarray(large)), ("a poor one", jpeg(large, 40)), ("small", COFFEE)])
    groups = index.duplicates()
    assert [group.ids for group in groups] == [["page", "page as JPEG"], ["photo", "a poor one", "small"]]
    assert {group.kind for group in groups} == {"near"} and not redundant(groups)


def test_a_missing_or_changed_file_is_unconfirmed_and_never_the_reason_to_delete(family, files):
    family.duplicates()  # Even a verdict that is remembered no longer counts.
    (files / "half.jpg").unlink()
    save(noise(0), files / "y.jpg")
    near, unconfirmed = sorted(family.duplicates(), key=lambda group: group.kind)
    assert (near.kind, near.copies[0], near.members[1].state) == ("near", ("z.jpg", "y.jpg"), "changed")
    assert (unconfirmed.kind, unconfirmed.ids[-1], unconfirmed.members[-1].state) == (
        "unconfirmed",
        "half.jpg",
        "missing",
    )
    assert redundant([near, unconfirmed]) == {"mirrored.jpg", "poor.jpg", "turned.png"}
    shutil.rmtree(files)
    assert {group.kind for group in family.duplicates()} == {"exact", "unconfirmed"}
    assert not redundant(family.duplicates(edits=True))
    assert {hit.copy for hit in family.copies(COFFEE)} == {"unconfirmed"}


def test_a_file_is_not_redundant_beside_a_link_to_it_or_beside_evidence(index, tmp_path):
    real = save(COFFEE, tmp_path / "real.png")
    (tmp_path / "link.png").symlink_to(real)
    index.add_many([("a link", tmp_path / "link.png"), ("real", real), ("real again", real)])
    index.add_many(
        [("large", scene("astronaut", 512)), ("small", save(scene("astronaut"), tmp_path / "s.png"))]
    )
    assert len(index.duplicates()) == 2 and not redundant(index.duplicates())


def test_shots_taken_at_different_times_are_near_only_if_retagged(synced):
    def dated(picture, second, quality):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2020:01:01 10:00:0{second}"
        return encoded(picture, "JPEG", exif=exif, quality=quality)

    index = synced(
        {"a.jpg": dated(COFFEE, 0, 90), "b.jpg": dated(COFFEE, 1, 90), "c.jpg": dated(COFFEE, 2, 60)}
    )
    assert [group.ids for group in index.duplicates()] == [["a.jpg", "b.jpg"]]


def test_deep_pictures_come_first_and_differ_by_their_values(synced):
    def tiff(values):
        tifffile.imwrite(buffer := io.BytesIO(), values)
        return buffer.getvalue()

    grey, heat = np.asarray(COFFEE.convert("L")), np.asarray(scene("rocket").convert("L"), np.float32) / 50
    index = synced({"8.png": Image.fromarray(grey), "deep.tif": tiff(grey * np.uint16(257))})
    index = synced({"cool.tif": tiff(heat + 290), "warm.tif": tiff(heat + 310)})
    assert [group.ids for group in index.duplicates()] == [["deep.tif", "8.png"]]
    index = synced({"infrared.tif": Image.fromarray(grey)})
    assert len(index.duplicates()[0].ids) == 3 and redundant(index.duplicates()) == {"8.png"}


def tagged(tags=(), place=False, **options):
    exif = Image.Exif()
    exif.update(tags)
    if place:
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (51.0, 30.0, 7.0)
    return {"exif": exif, **options}


XMP = b"<rdf:RDF><dc:subject><rdf:Bag><rdf:li>Anna</rdf:li></rdf:Bag></dc:subject></rdf:RDF>"


@pytest.mark.parametrize(
    "tags",
    [
        tagged({ExifTags.Base.ImageDescription: "At the lake"}),
        tagged({ExifTags.Base.DateTimeOriginal: "2020:01:01 10:00:00"}),
        tagged(place=True),
        {"xmp": XMP},
        {"xmp": b'<rdf:RDF><rdf:Description xmp:Rating="4"/></rdf:RDF>'},
    ],
)
def test_the_only_caption_date_or_place_is_not_redundant(synced, tags):
    small = encoded(COFFEE.reduce(2), "JPEG", **tags)
    [group] = synced({"a.webp": encoded(COFFEE, "WEBP", lossless=True), "b.jpg": small}).duplicates()
    assert group.ids == ["a.webp", "b.jpg"] and not redundant([group])
    index = synced({"a.webp": encoded(COFFEE, "WEBP", lossless=True, method=1, **tags)})
    assert redundant(index.duplicates()) == {"b.jpg"}


def test_a_page_that_was_saved_too_often_to_show_every_stroke_is_not_redundant(synced):
    page = unlike.invoice(np.random.default_rng(1))[0]
    copies = {f"{kind}.jpg": COPIES[kind](page, None) for kind in ("half size", "shrunk, saved twice")}
    [group] = synced({"page.png": page} | copies).duplicates()
    assert len(group.ids) == 3 and redundant([group]) == {"half size.jpg"}


def test_a_prompt_in_a_png_is_not_redundant(synced):
    (text := PngImagePlugin.PngInfo()).add_text("parameters", "a cup of coffee")
    index = synced({"a.png": COFFEE, "b.png": encoded(COFFEE.reduce(2), pnginfo=text)})
    assert index.duplicates() and not redundant(index.duplicates())
    assert redundant(synced({"a.png": encoded(COFFEE, pnginfo=text)}).duplicates()) == {"b.png"}


@pytest.mark.parametrize(
    "scale, name", [(1.5, "large.png"), (2, "large.jpg"), (4, "large.jpg"), (2, "large.webp")]
)
def test_an_original_is_not_redundant_beside_its_enlargement(synced, scale, name):
    large = COFFEE.resize((round(COFFEE.width * scale), round(COFFEE.height * scale)))
    [group] = synced({"original.png": COFFEE, name: large}).duplicates()
    assert not redundant([group])


def test_a_file_whose_size_was_misread_is_unconfirmed(synced, monkeypatch):
    index, files_of = synced({"original.png": COFFEE, "half.png": COFFEE.reduce(2)}), View.files

    def misread(view, *start):
        return (
            it._replace(size=(40, 27)) if it.id == "original.png" else it for it in files_of(view, *start)
        )

    monkeypatch.setattr(View, "files", misread)
    assert [group.kind for group in index.duplicates()] == ["unconfirmed"]


def test_the_oldest_of_exact_copies_is_first(synced, files):
    synced({"backup.png": COFFEE, "photo.png": COFFEE})
    os.utime(files / "photo.png", (0, 0))
    assert synced({}).duplicates()[0].ids == ["photo.png", "backup.png"]


@pytest.mark.parametrize("settings", [{}, {"pages": True}, {"pages": True, "tile": 128}])
def test_files_of_many_pages_are_near_only_if_every_page_is(tmp_path, files, settings):
    cover, rocket, cat = (scene(name).copy() for name in ("coffee", "rocket", "chelsea"))
    save(cover, files / "a.tif", save_all=True, append_images=[rocket])
    (files / "b.tif").write_bytes((files / "a.tif").read_bytes() + bytes(9))
    save(cover, files / "c.tif", save_all=True, append_images=[cat])
    save(cover, files / "cover.png")
    with Index.create(tmp_path / "paged", **settings) as index:
        index.sync(files)
        index.add("bytes", (files / "c.tif").read_bytes() + bytes(9))
        near = [group for group in index.duplicates() if group.kind != "unconfirmed"]
        assert summary(near) == [("near", (("a.tif",), ("b.tif",)))]
        if settings == {"pages": True}:
            assert ("c.tif#page=1", "near") in [(hit.id, hit.copy) for hit in index.copies(jpeg(cat, 80))]


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_animations_with_one_first_frame_are_unconfirmed(index, files, suffix):
    for name in ("rocket", "chelsea"):
        later = scene(name).resize(scene("coffee").size)
        save(scene("coffee").copy(), files / f"{name}.{suffix}", save_all=True, append_images=[later])
    index.sync(files)
    assert [group.kind for group in index.duplicates()] == ["unconfirmed"]


def test_extreme_shapes_flat_colours_and_clouds(index, tmp_path):
    pictures = {
        "dot": Image.new("RGB", (1, 1), "red"),
        "tall": noise(1, (3, 9000)),
        "wide": noise(2, (9000, 3)),
    }
    pictures |= {"red": Image.new("RGB", (9, 9), (200, 0, 0)), "green": Image.new("RGB", (9, 9), (0, 102, 0))}
    assert index.duplicates(edits=True) == index.copies(COFFEE) == []
    index.add_many(
        (name + format, encoded(it, format)) for name, it in pictures.items() for format in ("PNG", "BMP")
    )
    assert {group.ids[0][:-3] for group in index.duplicates(edits=True)} >= {"dot", "red", "green"}
    assert all(len({id[:-3] for id in group.ids}) == 1 for group in index.duplicates(edits=True))
    assert all(hit.id.startswith(name) for name, picture in pictures.items() for hit in index.copies(picture))
    with Index.create(tmp_path / "clouds") as clouds:
        clouds.add_many([("a", cloud(0)), ("b", cloud(0)), ("c", cloud(1))])
        assert summary(clouds.duplicates(edits=True)) == [("exact", (("a", "b"),))]
        assert (ids(clouds.copies(id="a")), ids(clouds.copies(cloud(1)))) == (["b"], ["c"])
        assert len(clouds.search(id="a", distinct=True)) == 2


def test_a_second_run_decodes_nothing_and_survives_its_cache(family, decoded):
    os.chmod(family.path / "cloudindex.json", 0o640)
    steps, cache = [], family.path / "derived" / "copies"
    groups = family.duplicates(edits=True, progress=lambda *step: steps.append(step))
    assert steps[-1][0] == steps[-1][1] and decoded and stat.S_IMODE(cache.stat().st_mode) == 0o640
    decoded.clear()
    with Index.open(family.path) as again:
        assert again.duplicates(edits=True) == groups and again.duplicates() and not decoded
    cache.write_bytes(cache.read_bytes()[:-1] + b"?")
    assert family.duplicates(edits=True) == groups and decoded
    shutil.rmtree(cache.parent)
    cache.parent.touch()  # Nothing can be written under it.
    assert family.duplicates(edits=True) == groups


def test_edits_join_their_source_and_say_where(family, synced):
    index = synced({"crop.jpg": COFFEE.crop((40, 30, 340, 240))})
    [group] = index.duplicates(edits=True)
    members = {member.id: member for member in group.members}
    assert (group.kind, group.ids[0], members["grey.jpg"].copy) == ("edited", "y.jpg", "edited")
    assert members["crop.jpg"].box == pytest.approx((0, 0, 300, 210), abs=4)
    assert members["crop.jpg"].box_in_of == pytest.approx((40, 30, 340, 240), abs=4)
    assert redundant([group]) == redundant(index.duplicates())


def test_copies_finds_each_edit_and_nothing_for_a_new_picture(synced):
    index = synced(
        {f"{name}.jpg": scene(name, 400) for name in SCENES[1:]} | {f"{n}.png": noise(n) for n in range(40)}
    )
    for edit in EDITS:
        [hit] = index.copies(edited_file(COFFEE, edit, np.random.default_rng(0)))
        assert (hit.id, hit.copy) == ("coffee.jpg", "near" if edit in EDITS[:2] else "edited")
    assert index.copies(scene("astronaut")) == index.copies(id="coffee.jpg") == []
    [hit] = index.copies(ImageOps.expand(COFFEE.crop((0, 0, 300, 267)), 50))
    assert hit.box == pytest.approx((0, 0, 350, 267), abs=6) and hit.query_box[:2] == pytest.approx(
        (50, 50), abs=6
    )
    for arguments in ({}, {"image": COFFEE, "id": "coffee.jpg"}):
        with pytest.raises(ArgumentError):
            index.copies(**arguments)


def test_copies_follows_later_commits(family, files):
    kinds = [(hit.id, hit.copy) for hit in family.copies(files / "y.jpg")]
    assert kinds[:2] == [("y.jpg", "exact"), ("z.jpg", "exact")] and kinds[-1] == ("grey.jpg", "edited")
    assert ids(family.copies(id="y.jpg", edits=False)) == [id for id, _ in kinds[1:-1]]
    family.remove("half.jpg", "z.jpg")
    family.add("new", COFFEE)
    assert set(ids(family.copies(id="y.jpg"))) == {
        "new",
        "mirrored.jpg",
        "poor.jpg",
        "turned.png",
        "grey.jpg",
    }


def test_searches_tell_copies_keep_them_and_fold_them(family, decoded):
    copies = {"z.jpg": "exact"} | dict.fromkeys(
        ["half.jpg", "mirrored.jpg", "poor.jpg", "turned.png"], "near"
    )
    assert (
        not any(hit.copy for hit in family.search(id="rocket.jpg") + family.search(noise(0))) and not decoded
    )
    for options in ({}, {"max_distance": 0}, {"max_distance": 0, "rerank": False}):
        assert {hit.id: hit.copy for hit in family.search(id="y.jpg", **options) if hit.copy} == copies
    assert set(ids(family.search(COFFEE.reduce(2), max_distance=0))) == {"y.jpg", *copies}
    for query in ("y.jpg", "rocket.jpg"):
        shown = ids(family.search(id=query, distinct=True))
        assert len(shown) == 7 and len({"y.jpg", *copies} & set(shown)) == 1


def test_against_a_folder(family, files, tmp_path):
    card = tmp_path / "card"
    save(scene("rocket").reduce(2), card / "small.png")
    save(scene("chelsea", 400), card / "larger.png")
    save(scene("astronaut").crop((20, 20, 220, 220)), card / "crop.png")
    shutil.copy(files / "rocket.jpg", card / "same.jpg")
    (card / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    groups = family.duplicates(against=card, edits=True)
    found = {os.path.basename(m.id): (m.copy, m.of, m.redundant) for g in groups for m in g.members[1:]}
    assert found == {
        "small.png": ("near", "rocket.jpg", True),
        "same.jpg": ("exact", "rocket.jpg", True),
        "larger.png": ("near", "chelsea.jpg", False),
        "crop.png": ("edited", "astronaut.jpg", False),
    }
    assert family.duplicates(against=files) == []  # or y.jpg and z.jpg would each be redundant
    with pytest.raises(FolderError):
        family.duplicates(against=tmp_path / "nowhere")


def test_the_command(family, synced, files, tmp_path):
    odd = "-odd\n\x1b.jpg"
    synced({odd: jpeg(COFFEE.reduce(3), 80)})
    listed = command("duplicates", family.path, "--edits", "--sheet", tmp_path / "sheet.png")
    assert listed.stdout.startswith(b"y.jpg  (400x267, JPEG, ") and b"\x1b" not in listed.stdout
    assert b"  edited  grey.jpg" in listed.stdout and b"6 redundant" in listed.stderr
    assert Image.open(tmp_path / "sheet.png").height > 400
    names = redundant(family.duplicates())
    paths = command("duplicates", family.path, "--edits", "-0").stdout
    assert odd in names and sorted(paths.split(b"\0")) == sorted(
        [b"", *(bytes(files / name) for name in names)]
    )
    synced({"old/poor.jpg": jpeg(COFFEE.reduce(2), 50)})
    paths = command("duplicates", family.path, "--paths", "--only-in", files / "old").stdout
    assert paths.splitlines() == [bytes(files / "old" / "poor.jpg")]
    group = json.loads(command("duplicates", family.path, "--json").stdout)
    assert (group["kind"], group["copies"][0], group["ids"][0]) == ("near", ["y.jpg", "z.jpg"], "y.jpg")
    assert command("duplicates", family.path, "--sheet", files / "y.jpg").returncode == 1


def test_nearly_equal_vectors_are_unconfirmed(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 32))
    rows[1], rows[3] = rows[0], rows[2] + 0.01 * rows[4]
    with Index.create(tmp_path / "vectors", "vectors") as index:
        index.add_vectors([str(number) for number in range(60)], rows)
        assert summary(index.duplicates()) == [("exact", (("0", "1"),)), ("unconfirmed", (("2",), ("3",)))]
        assert ids(index.copies(id="0")) == ["1"]
