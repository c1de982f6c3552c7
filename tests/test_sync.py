"""Folders as they really change."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from PIL import Image

from cloudindex import FolderError, Index
from cloudindex.ingest import describing, writer
from tests.pictures import encoded, ids, noise, save

ALL = {"a/0.png", "a/2.png", "a/4.png", "b/1.png", "b/3.png", "b/5.png"}


def test_only_new_and_changed_files_are_decoded(index, folder, decoded):
    assert str(index.sync(folder)) == "6 added, 0 unchanged, 0 skipped"
    save(noise(10), folder / "new.png")
    save(noise(11), folder / "a/0.png")
    os.utime(folder / "a/2.png", (1, 1))
    (folder / "b/1.png").unlink()
    assert str(index.sync(folder)) == "1 added, 1 updated, 1 removed, 4 unchanged, 0 skipped"
    assert len(decoded) == 8 and set(index) == ALL - {"b/1.png"} | {"new.png"}
    assert index.search(noise(11))[0].path == folder / "a/0.png"


def test_a_change_that_keeps_size_and_date_is_seen(index, tmp_path):
    file = save(noise(1), tmp_path / "files/x.bmp")
    index.sync(file.parent)
    before = file.stat()
    noise(2).save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.sync(file.parent).updated == 1


def test_a_change_during_the_build_is_seen_by_the_next(index, folder, monkeypatch):
    real = describing.read_parts
    with monkeypatch.context() as patch:
        patch.setattr(
            describing, "read_parts", lambda *given: (real(*given), save(noise(50), folder / "a/0.png"))[0]
        )
        index.sync(folder, workers=1)
    assert index.sync(folder).updated == 1
    assert index.search(noise(50))[0].distance < 1e-3


def test_metadata_is_recorded_and_survives_a_change(index, folder):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2019:07:04 10:30:00"
    save(noise(9), folder / "dated.jpg", exif=exif)
    index.sync(folder, metadata=lambda path: {"album": path.parent.name})
    assert index["dated.jpg"].metadata == {
        "width": 48,
        "height": 32,
        "date": "2019-07-04T10:30:00",
        "album": "pictures",
    }
    index.update_metadata("a/0.png", {"stars": 5})
    save(noise(20, (20, 10)), folder / "a/0.png")
    index.sync(folder)
    assert index["a/0.png"].metadata.items() >= {"width": 20, "stars": 5, "album": "a"}.items()


def test_renames_swaps_and_moves_are_recognised(index, folder, tmp_path, decoded):
    index.sync(folder)
    index.update_metadata_many((id, {"was": id}) for id in ALL)
    (folder / "b").rename(folder / "c")
    for old, new in [("0", "spare"), ("2", "0"), ("spare", "2")]:
        (folder / f"a/{old}.png").rename(folder / f"a/{new}.png")
    (folder / "c/5.png").replace(folder / "a/4.png")
    assert index.sync(folder).moved == 5
    shutil.copytree(folder, tmp_path / "elsewhere")
    shutil.rmtree(folder)
    index.backup(tmp_path / "copy")
    with Index.open(tmp_path / "copy", writable=True) as copy:
        assert copy.sync(tmp_path / "elsewhere").unchanged == 5
        was = {
            "a/0.png": "a/2.png",
            "a/2.png": "a/0.png",
            "a/4.png": "b/5.png",
            "c/1.png": "b/1.png",
            "c/3.png": "b/3.png",
        }
        assert {id: copy[id].metadata["was"] for id in copy} == was
        assert copy["c/1.png"].path.exists() and copy.verify() == [] and len(decoded) == 6


def test_failures_are_remembered_until_the_file_changes(index, folder, decoded):
    (folder / "a/1.png").write_bytes(encoded(noise(7))[:100])
    (folder / "a/3.jpg").touch()
    for _ in range(2):
        report = index.sync(folder, metadata=lambda path: {"name": path.name})
        assert report.skipped == index.failures() and set(report.skipped) == {"a/1.png", "a/3.jpg"}
    assert len(decoded) == 8 and all(id.endswith(index[id].metadata["name"]) for id in index)
    save(noise(7), folder / "a/1.png")
    (folder / "a/3.jpg").unlink()
    assert index.sync(folder).added == 1 and index.failures() == {}


def test_a_file_caught_half_written_gets_its_metadata_back(index, folder):
    index.sync(folder)
    index.update_metadata("a/0.png", {"stars": 5})
    (folder / "a/0.png").write_bytes(b"\x89PNG")
    assert "a/0.png" in index.sync(folder).skipped and "a/0.png" not in index
    save(noise(0), folder / "a/0.png")
    index.sync(folder)
    assert index["a/0.png"].metadata["stars"] == 5


def test_awkward_names(index, tmp_path):
    names = [os.fsdecode(b"caf\xe9.png"), "/".join(["long" * 50] * 3) + ".png", "<b> 'x' \"y\"\n\x1b[2J.png"]
    for number, name in enumerate(names):
        save(noise(number), tmp_path / "files" / name)
    index.sync(tmp_path / "files")
    for name in names:
        hit = index.search(id=name)[0]
        assert hit.id == name and hit.path.exists()


def test_litter_links_and_the_index_itself_are_left_out(folder, tmp_path):
    for name in ("._x.jpg", "@eaDir/x.png", ".hidden/x.png"):
        save(noise(9), folder / name)
    save(noise(8), tmp_path / "outside/far.png")
    links = {
        "a/loop": folder,
        "up": "..",
        "0": "a",
        "alias.png": "a/0.png",
        "dangling.png": "gone",
        "self": "self",
    }
    links |= {
        "linked": tmp_path / "outside",
        "linked-again": tmp_path / "outside",
        "far.png": tmp_path / "outside/far.png",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.png")
    with Index.create(folder / "index") as index:
        report = index.sync(folder)
        assert (set(index), report.skipped, report.ignored) == (ALL | {"linked/far.png"}, {}, 0)


def test_an_unplugged_drive_removes_nothing(index, folder, tmp_path):
    index.sync(folder)
    folder.rename(tmp_path / "away")
    with pytest.raises(FolderError, match="prune"):
        index.sync(folder)
    folder.mkdir()
    with pytest.raises(FolderError, match="prune"):
        index.sync(folder)
    assert set(index) == ALL
    assert index.sync(folder, prune=True).removed == 6 and len(index) == 0


def test_an_unplugged_linked_drive_keeps_its_images(index, folder, tmp_path):
    save(noise(8), tmp_path / "drive/far.png")
    (folder / "usb").symlink_to(tmp_path / "drive")
    index.sync(folder)
    shutil.rmtree(tmp_path / "drive")
    for _ in range(2):
        assert "prune" in index.sync(folder).skipped["usb/"] and "usb/far.png" in index
    assert index.sync(folder, prune=True).removed == 1


def test_an_unreadable_subfolder_keeps_its_images_and_is_named(index, folder, monkeypatch, caplog):
    def scandir(path, real=os.scandir):
        if str(path) == str(folder / "b"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    index.sync(folder)
    monkeypatch.setattr(os, "scandir", scandir)
    assert "Permission denied" in index.sync(folder).skipped["b/"] and set(index) == ALL
    caplog.clear()
    index.duplicates(against=folder)
    assert f"{folder / 'b'}/ is left out" in caplog.text and "Permission denied" in caplog.text


@pytest.mark.parametrize("same_names", [False, True])
def test_a_different_folder_drops_nothing(index, folder, tmp_path, same_names):
    index.sync(folder)
    for number, name in enumerate(ALL if same_names else ["x.png"]):
        save(noise(100 + number), tmp_path / "other" / name)
    with pytest.raises(FolderError, match=r"follows .* --name"):
        index.sync(tmp_path / "other")
    assert index.search(noise(0))[0].path == folder / "a/0.png"


def test_another_drive_at_the_same_path_drops_nothing(index, gallery, tmp_path, folder):
    (link := tmp_path / "mounted").symlink_to(gallery)
    index.sync(link)
    link.unlink()
    link.symlink_to(folder)
    with pytest.raises(FolderError, match="another drive"):
        index.sync(link)
    assert len(index) == 30


def test_sync_leaves_added_images_alone(index, folder):
    index.add_many([("a/0.png", noise(40)), ("scan", noise(41))])
    assert "add()" in index.sync(folder).skipped["a/0.png"]
    assert ids(index.search(noise(40), k=1) + index.search(noise(41), k=1)) == ["a/0.png", "scan"]


def test_dry_run_and_remembered_excludes(index, folder):
    index.sync(folder, exclude=["b", "*4.png"])
    index.sync(folder)
    assert set(index) == {"a/0.png", "a/2.png"}
    (folder / "a/0.png").unlink()
    with Index.open(index.path) as reader:
        report = reader.sync(folder, exclude=["b/*"], dry_run=True)
    assert report.changes == [("removed", "a/0.png"), ("added", "a/4.png")]
    assert set(index) == {"a/0.png", "a/2.png"}


def test_building_again_and_again_does_not_grow_the_file(index, folder):
    index.sync(folder)
    size = index.info().bytes
    for _ in range(5):
        index.sync(folder)
    assert index.info().bytes == size


def test_workers_executors_and_commits_do_not_change_the_result(gallery, tmp_path, monkeypatch):
    def build(name, **options):
        with Index.create(tmp_path / name) as index:
            index.sync(gallery, **options)
            return index.export()

    expected = build("one", workers=1)
    monkeypatch.setattr(writer, "COMMIT_SECONDS", 0)
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        for found in (build("three", workers=3), build("processes", executor=processes)):
            np.testing.assert_array_equal(found[0], expected[0])
            np.testing.assert_allclose(found[1], expected[1], atol=1e-6)


def test_an_interrupted_build_is_searchable_and_resumes(index, gallery, monkeypatch):
    def interrupt(done, total):
        if done > 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(writer, "COMMIT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        index.sync(gallery, progress=interrupt)
    kept = len(index)
    assert 10 < kept < 30 and len(index.search(noise(0), k=99)) == kept
    assert index.sync(gallery).added == 30 - kept
