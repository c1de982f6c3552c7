"""Several folders in one index."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from cloudindex import ArgumentError, FolderError, Index
from cloudindex.sources.survey import _out_of_reach
from cloudindex.sources.walk import Listing
from cloudindex.store.records import Source
from tests.conftest import command
from tests.pictures import noise, save


@pytest.fixture
def drive(tmp_path):
    for number in (10, 11):
        save(noise(number), tmp_path / f"drive/{number}.png")
    return tmp_path / "drive"


@pytest.fixture
def both(index, folder, drive):
    index.sync(folder, exclude=["b"])
    index.sync(drive, name="usb")
    index.update_metadata("a/0.png", {"stars": 5})
    return index


def test_each_source_has_its_ids_folder_and_excludes(both, folder, drive):
    assert list(both) == ["a/0.png", "a/2.png", "a/4.png", "usb/10.png", "usb/11.png"]
    assert (both["usb/10.png"].path, both["usb/10.png"].source) == (drive / "10.png", "usb")
    assert [(each.name, each.root, each.exclude, each.files) for each in both.sources.values()] == [
        ("", folder, ["b"], 3),
        ("usb", drive, [], 2),
    ]
    assert both.ids(folder="usb") == both.ids(folder=drive) == ["usb/10.png", "usb/11.png"]
    assert both.ids(folder=folder) == both.ids(folder=folder / "a") == list(both)[:3]
    assert (both.sync().unchanged, both.sync(name="usb").unchanged, both.verify()) == (5, 2, [])


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_a_drive_that_is_away_leaves_the_others_working(both, folder, drive, tmp_path, leaves_a_mount_point):
    drive.rename(tmp_path / "away")
    if leaves_a_mount_point:
        drive.mkdir()
    shutil.copy(tmp_path / "away/10.png", folder / "new.png")
    report = both.sync()
    assert report.changes == [("added", "new.png")] and "kept" in report.skipped[str(drive)]
    assert not both.sources["usb"].available and len(both.search(id="usb/11.png")) == 6
    with pytest.raises(FolderError):
        both.sync(name="usb")


@pytest.mark.parametrize("order", [[None], ["usb", ""], ["", "usb"]])
def test_a_file_moved_between_drives_keeps_its_fields(both, folder, drive, decoded, order):
    shutil.move(folder / "a/0.png", drive / "moved.png")
    moves = [both.sync(name=name).moves for name in order]
    assert both["usb/moved.png"].metadata["stars"] == 5 and "a/0.png" not in both
    assert both["usb/moved.png"].path == drive / "moved.png" and both.verify() == []
    if order[0] != "":  # Otherwise it was gone before it was seen again.
        assert moves[0] == {"a/0.png": "usb/moved.png"} and not decoded


def test_a_backup_is_no_move(both, folder, tmp_path):
    report = both.sync(shutil.copytree(folder / "a", tmp_path / "backup"), name="backup")
    assert (report.added, report.moved) == (3, 0) and "stars" not in both["backup/0.png"].metadata


def test_a_removed_source_gives_its_fields_back_under_another_name(both, folder):
    (folder / "bad.png").touch()
    both.sync()
    assert both.remove_source("") == 3
    assert (list(both.sources), len(both), both.failures()) == (["usb"], 2, {})
    save(noise(77), folder / "a/0.png")
    both.sync(folder, name="home")
    assert both["home/a/0.png"].metadata["stars"] == 5


def test_no_file_is_indexed_under_two_sources(both, folder, drive, tmp_path):
    (tmp_path / "alias").symlink_to(drive)
    for root in (tmp_path / "alias", folder / "a", tmp_path):
        with pytest.raises(FolderError, match="overlaps"):
            both.sync(root, name="again")
    assert both.sync(folder / "b", name="excluded").added == 3
    (folder / "link").symlink_to(drive)
    assert both.sync().added == 0


def test_ids_of_two_sources_never_collide(both, folder, drive, tmp_path):
    save(noise(30), folder / "usb/10.png")
    assert "source of that name" in both.sync().skipped["usb/10.png"] and both["usb/10.png"].source == "usb"
    for name, message in [("a", "another name"), ("x/y", "no slash"), (3, "a word")]:
        with pytest.raises(ArgumentError, match=message):
            both.sync(tmp_path / "other", name=name)
    with pytest.raises(ArgumentError, match="'usb'"):
        both.remove_source("typo")


def test_the_commands(folder, drive, tmp_path):
    path = tmp_path / "index"
    command("build", folder, path, "--name", "home")
    command("build", drive, path, "--name", "usb")
    (folder / "a/0.png").rename(drive / "0.png")
    assert "moved  usb/0.png  (from home/a/0.png)" in command("sync", path, "--dry-run").stdout
    assert command("sync", path).stdout == "0 added, 1 moved, 7 unchanged, 0 skipped\n"
    [left] = command("sources", path, "--remove", "home", "--json").stdout.splitlines()
    assert json.loads(left) == {
        "name": "usb",
        "root": str(drive),
        "exclude": [],
        "files": 3,
        "available": True,
    }


def test_a_folder_that_a_source_leaves_out_as_litter_may_be_a_source(index, tmp_path):
    save(noise(0), tmp_path / "disk/a.png")
    save(noise(1), tmp_path / "disk/#snapshot/old/b.png")
    index.sync(tmp_path / "disk")
    assert index.sync(tmp_path / "disk/#snapshot/old", name="old").added == 1


def test_the_work_on_linked_folders_does_not_grow_as_links_times_files():
    class Counted(dict):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    drives = [f"{number}/" for number in range(50)]
    listing = Listing(Counted.fromkeys(drive + "a.png" for drive in drives[1:]))
    assert [*_out_of_reach(listing, Source("", "/", drives=drives), {"0/a.png"})] == ["0/"]
    assert listing.files.passes == 1


def test_a_pil_image_with_the_same_values_and_another_meaning_is_new(index):
    plain, turned = noise(0), noise(0)
    turned.getexif()[0x0112] = 6
    turned.info["exif"] = turned.getexif().tobytes()
    inks = plain.convert("CMYK")
    for image in (plain, turned, inks, Image.frombytes("RGBA", inks.size, inks.tobytes())):
        assert index.add_many([("picture", image)]).unchanged == 0
        assert index.add_many([("picture", image.copy())]).unchanged == 1


@pytest.mark.parametrize(
    "settings", [{"regions": "no"}, {"pages": "no"}, {"tile": np.ones(2)}, {"value_range": (0, 10**400)}]
)
def test_a_bad_setting_leaves_no_index_behind(settings, tmp_path):
    with pytest.raises(ArgumentError, match=next(iter(settings))):
        Index.create(tmp_path / "new", **settings)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("preset", ["vectors", ["texture"]])
def test_a_rebuild_that_could_hold_nothing_is_refused(preset, index, tmp_path):
    with pytest.raises(ArgumentError):
        index.rebuild(tmp_path / "new", preset)
    assert not (tmp_path / "new").exists()
