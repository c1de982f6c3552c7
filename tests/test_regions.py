"""Crops and overlays."""

import statistics
from unittest import mock

import pytest
from PIL import Image, ImageChops

from cloudindex import ImageError, Index
from cloudindex.regions.part import PartQuery
from cloudindex.search import parts
from tests.pictures import SCENES, SURFACES, encoded, ids, noise, save, scene, tile
from tools.crops import overlap


def mosaic():
    """Coffee, with a brick corner that no other image holds."""
    image = scene("coffee").resize((256, 256))
    image.paste(tile("brick", 15), (128, 128))
    return image


@pytest.fixture(scope="module", params=["texture", "neural"])
def regional(request, gallery, tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("regional"), request.param, regions=True) as index:
        index.sync(gallery)
        index.add("mosaic", mosaic(), {"made": True})
        yield index


@pytest.mark.parametrize("box", [(20, 30, 110, 90), (100, 10, 250, 110), (120, 40, 190, 160)])
@pytest.mark.parametrize("zoom", [1, 2.5])
def test_a_crop_finds_its_source_and_its_place(regional, box, zoom):
    for name in ("astronaut", "chelsea"):
        crop = scene(name).crop(box)
        hits = regional.search(
            encoded(crop.resize((int(crop.width * zoom), int(crop.height * zoom))), "JPEG"), k=99
        )
        assert hits[0].id == f"scenes/{name}.jpg" and overlap(hits[0].box, box) > 0.8
        assert sorted(ids(hits)) == sorted(regional)


def test_a_small_crop_is_looked_for_even_if_its_windows_are_no_nearer_than_wholes(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAY_BE_PART", 0)
    monkeypatch.setattr(parts, "LIKELY_PART", 0)
    with Index.create(tmp_path, regions=True) as index:
        index.add_many((f"{name} {n}", tile(name, n)) for name in SURFACES for n in range(16))
        for name in SURFACES:
            found = [index.search(tile(name, n).crop((50, 5, 110, 65)), k=1)[0].id for n in range(16)]
            assert found == [f"{name} {n}" for n in range(16)]


def previews_searched(index, query):
    """How many the search would go through if it found no source."""
    with mock.patch.object(PartQuery, "sources", return_value={}) as sources:
        index.search(query)
    return len(sources.call_args.args[0])


def test_a_doubtful_part_is_sought_in_only_the_first_few_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LIKELY_PART", 0)
    monkeypatch.setattr(parts, "MAY_BE_PART", 99)
    with Index.create(tmp_path, regions=True) as index:
        index.add_many((str(n), noise(n, (96, 64))) for n in range(60))
        index.add("cat", scene("chelsea"))
        [hit] = index.search(scene("chelsea").crop((20, 10, 130, 90)).resize((330, 240)), k=1)
        assert hit.id == "cat" and hit.located
        assert previews_searched(index, scene("coffee")) - parts.FIRST_FEW in (0, 1)


def test_a_whole_picture_of_a_new_kind_is_not_sought_in_every_preview(tmp_path):
    with Index.create(tmp_path, regions=True) as index:
        index.add_many((f"{name} {n}", tile(name, n)) for name in SURFACES for n in range(16))
        searched = [previews_searched(index, scene(name)) for name in SCENES]
        assert statistics.median(searched) <= parts.FIRST_FEW + 1 < len(index)
        assert previews_searched(index, ImageChops.offset(tile("brick", 5), 40)) <= parts.GLANCED + 1
        assert previews_searched(index, tile("brick", 3).crop((50, 5, 110, 65))) == len(index)


def test_a_light_crop_gets_its_box(regional):
    for name in ("astronaut", "coffee"):
        width, height = scene(name).size
        box = round(0.05 * width), round(0.02 * height), round(0.97 * width), round(0.94 * height)
        first, second = regional.search(encoded(scene(name).crop(box), "JPEG"), k=2)
        assert first.id == f"scenes/{name}.jpg" and overlap(first.box, box) > 0.95
        assert (first.located, second.located) == (True, False)


def test_a_box_of_a_stored_or_outside_image(regional):
    for query in ({"id": "mosaic"}, {"image": mosaic()}):
        hits = regional.search(box=(128, 128, 256, 256), k=4, **query)
        assert hits[0].id == "mosaic" and overlap(hits[0].box, (128, 128, 256, 256)) > 0.8
        assert all(id.startswith("brick") for id in ids(hits)[1:])


def test_a_picture_that_contains_something_like_the_box(regional):
    others = [id for id in regional if not id.startswith("brick")]
    hit = regional.search(tile("brick", 14), box=(0, 0, 128, 128), within=others)[0]
    assert hit.id == "mosaic" and hit.box == (128, 128, 256, 256)


def test_crops_with_filters_and_feedback(regional):
    crop, source = scene("chelsea").crop((20, 30, 130, 110)), "scenes/chelsea.jpg"
    assert ids(regional.search(crop, where={"made": True})) == ["mosaic"]
    assert source not in ids(regional.search(crop, irrelevant=[source], k=99))
    hits = regional.search(crop, relevant=[source], irrelevant=["brick/0.png"])
    assert hits[0].id == source and overlap(hits[0].box, (20, 30, 130, 110)) > 0.8
    assert ids(regional.search(crop, relevant=["brick/0.png"], k=2)) == [source, "brick/0.png"]


def test_whole_pictures_rank_as_without_regions(gallery, tmp_path):
    pages = []
    for regions in (False, True):
        with Index.create(tmp_path / str(regions), regions=regions) as index:
            index.sync(gallery)
            pages.append(
                [
                    ids(index.search(id="grass/0.png")),
                    *(ids(index.search(tile(name, 13))) for name in SURFACES),
                ]
            )
    assert pages[0] == pages[1]


def test_boxes_are_in_the_upright_originals_pixels(tmp_path):
    upright, exif = scene("coffee", 600), Image.Exif()
    exif[0x0112] = 6
    with Index.create(tmp_path, regions=True) as index:
        index.add_many(
            [
                ("turned", encoded(upright.rotate(90, expand=True), "JPEG", exif=exif)),
                ("other", scene("rocket")),
            ]
        )
        assert overlap(index.search(upright.crop((300, 50, 560, 230)))[0].box, (300, 50, 560, 230)) > 0.9


def test_without_regions_a_box_needs_the_file(index, folder):
    index.sync(folder)
    for marks in (None, ["b/1.png"]):
        hits = index.search(id="a/0.png", box=(0, 0, 9, 9), relevant=marks, k=1)
        assert ids(hits) == ["a/0.png"] and hits[0].distance > 0
    save(scene("coffee"), folder / "a/0.png")
    with pytest.raises(ImageError, match="missing or has changed"):
        index.search(id="a/0.png", box=(0, 0, 9, 9))


def test_the_map_shows_where_the_match_is(regional):
    accepted = regional.explain("mosaic", tile("brick", 14)).map
    assert accepted[28:-2, 28:-2].mean() > accepted[:20].mean() + 0.2
