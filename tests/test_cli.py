"""The real program."""

import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image

from cloudindex import Index, IndexNotFoundError
from cloudindex.cli.upkeep import _top_folders
from tests.conftest import ROOT, command
from tests.pictures import encoded, noise, save, scene


@pytest.fixture(scope="module")
def built(gallery, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "index"
    assert command("build", gallery, path, "--regions").stdout == "30 added, 0 unchanged, 0 skipped\n"
    return path


def objects(*arguments):
    return [json.loads(line) for line in command(*arguments, "--json").stdout.splitlines()]


def test_the_three_forms_of_a_query(built, gallery):
    file = gallery / "brick/0.png"
    heading, first, _ = command("query", built, "-k", 2, file).stdout.splitlines()
    assert heading.split()[:4] == ["rank", "score", "distance", "id"] and first.split()[:4] == [
        "1",
        "1.000",
        "0.000",
        "brick/0.png",
    ]
    hits = objects("query", built, file, "--id", "grass/0.png", "-k", 2)
    assert [(hit["query"], hit["rank"]) for hit in hits] == [
        (str(file), 1),
        (str(file), 2),
        ("grass/0.png", 1),
        ("grass/0.png", 2),
    ]
    assert hits[0]["path"] == str(file) and hits[0]["metadata"]["width"] == 128
    assert (
        command("query", built, "-", "--paths", "-k", 1, input=file.read_bytes(), text=False).stdout
        == f"{file}\n".encode()
    )


def test_filters_marks_and_boxes(built, tmp_path):
    def found(*arguments):
        return [hit["id"] for hit in objects("query", built, *arguments)]

    (listed := tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbfgrass/1.png \r\n\r\nbrick/2.png\r\n")
    assert found("--id", "brick/0.png", "--within", listed) == ["brick/2.png", "grass/1.png"]
    assert {
        id[:6] for id in found("--id", "brick/0.png", "--where", "width>128", "--where", "date>=2000")
    } == {"scenes"}
    assert len(found("--id", "brick/0.png", "--where", "width=5,128", "--folder", "grass")) == 8
    marked = found("--like", "gravel/0.png", "--unlike", "gravel/1.png", "--feedback", "wrf", "-k", 99)
    assert marked[0] == "gravel/0.png" and len(marked) == 29
    [hit] = objects("query", built, "--id", "scenes/coffee.jpg", "--box", "50,20,180,120", "-k", 1)
    np.testing.assert_allclose(hit["box"], [50, 20, 180, 120], atol=5)


def test_a_contact_sheet_shows_the_query_and_never_overwrites_it(built, tmp_path):
    query = save(Image.new("RGB", (64, 64), "red"), tmp_path / "red.png")
    command("query", built, query, "--sheet", tmp_path / "sheet.png", "--why")
    assert Image.open(tmp_path / "sheet.png").getpixel((100, 100)) == (255, 0, 0)
    assert "overwrite" in command("query", built, query, "--sheet", query, status=1).stderr


@pytest.mark.parametrize("ending", ["png", "jpg", "webp"])
def test_a_sheet_replaces_only_a_sheet(built, tmp_path, ending):
    query, sheet = ("query", built, "--id", "brick/0.png", "--sheet"), tmp_path / f"sheet.{ending}"
    command(*query, sheet, "-k", 1)
    command(*query, sheet, "-k", 7)
    assert Image.open(sheet).height > 400
    scene("coffee").resize(Image.open(sheet).size).save(sheet)
    before = sheet.read_bytes()
    assert "overwrite" in command(*query, sheet, status=1).stderr and sheet.read_bytes() == before


def test_the_confusions_replace_no_other_picture(gallery, tmp_path):
    evaluate = "evaluate", gallery, "--preset", "texture", "--confusions"
    for _ in range(2):
        command(*evaluate, tmp_path / "confusions.png")
    assert "overwrite" in command(*evaluate, save(noise(1), tmp_path / "mine.png"), status=1).stderr


def test_an_id_given_as_a_file_is_pointed_out(built):
    for name in ("query", "classify"):
        assert "put --id before it" in command(name, built, "brick/0.png", status=1).stderr


def test_a_folder_may_be_a_path_from_here(built, gallery):
    path = os.path.relpath(gallery / "grass", ROOT)
    assert len(command("query", built, "--folder", path).stdout.splitlines()) == 8


def test_listed_lines_that_are_no_ids_are_counted(built, gallery, tmp_path):
    (listed := tmp_path / "ids.txt").write_text(f"grass/1.png\n{gallery}/grass/2.png\n\ngras/3.png\n")
    done = command("query", built, "--within", listed)
    assert done.stdout == "grass/1.png\n" and "passed over 2 of the lines" in done.stderr


def test_a_named_source_is_shown_plainly_and_is_no_class(gallery, tmp_path):
    command("build", gallery, path := tmp_path / "index", "--name", "usb")
    assert f"usb: {gallery}\n" in command("info", path).stdout
    with Index.open(path) as index:
        assert _top_folders(index)["usb/brick/0.png"] == "brick"


def test_the_version_is_the_installed_one():
    assert command("--version").stdout == f"cloudindex {version('cloudindex')}\n"


def test_upkeep(built, tmp_path):
    command("backup", built, copy := tmp_path / "copy")
    assert (
        objects("info", copy)[0].items()
        >= {"images": 30, "preset": "texture", "regions": True, "format": 2}.items()
    )
    assert len(command("prototypes", copy, "--select", 8, "--by", "class").stdout.splitlines()) == 8
    assert (
        "MB" in command("compact", copy).stdout and command("verify", copy).stdout == "30 images, no damage\n"
    )
    command("export", copy, tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["profiles"].shape == (30, 64)


def test_evaluate_compares_presets(gallery):
    results = objects("evaluate", gallery, "--preset", "texture", "--preset", "mahalanobis", "-k", 4)
    assert [result["preset"] for result in results] == ["texture", "mahalanobis"]
    assert all(
        each["precision"] > 80 and each["mean_average_precision"] > 70 and each["median_rank"] < 9
        for each in results
    )
    assert "precision@8" in command("evaluate", gallery, "--preset", "texture").stdout


def test_a_messy_folder(folder, tmp_path):
    path, names = tmp_path / "index", [os.fsdecode(b"caf\xe9.jpg"), "\x1b[31m\nred.jpg"]
    (folder / names[0]).write_bytes(encoded(scene("coffee"), "JPEG"))
    shutil.copy(folder / names[0], folder / names[1])
    (folder / "empty\x1b.jpg").touch()
    assert "added  a/0.png" in command("build", folder, path, "--dry-run").stdout and not path.exists()
    done = command("build", folder, path, "--exclude", "b")
    assert (done.stdout, done.stderr) == (
        "5 added, 0 unchanged, 1 skipped\n",
        "skipped empty\\x1b.jpg: the file is empty\n",
    )
    assert command("build", folder, path).stdout == "0 added, 5 unchanged, 1 skipped\n"
    for arguments in (["query", path, "--id", names[0]], ["duplicates", path], ["info", path, "--failures"]):
        assert "\\x1b" in (shown := command(*arguments).stdout) and "\x1b" not in shown
    assert [hit["id"] for hit in objects("query", path, "--id", names[0], "-k", 2)] == names
    paths = command("query", path, "--id", names[0], "-k", 2, "-0", text=False).stdout
    assert paths == b"".join(os.fsencode(folder / name) + b"\0" for name in names)
    assert objects("duplicates", path)[0]["kind"] == "exact"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("query nowhere --id x", 1, "no index at"),
        ("query INDEX --id x", 1, "no image has the id"),
        ("query INDEX missing.jpg", 1, "missing.jpg: can't read the file"),
        ("query INDEX", 1, "give an IMAGE"),
        ("query INDEX --id brick/0.png -k 0", 1, "k must be"),
        ("query INDEX --id brick/0.png --where year", 2, "expected a field"),
        ("query INDEX --id brick/0.png --sheet no/such/folder.png", 1, "No such file"),
        ("build nowhere nothing", 1, "no folder"),
        ("build GALLERY INDEX --preset svdd", 1, "made with preset"),
        ("build INDEX GALLERY", 1, "pictures comes first"),
        ("build GALLERY INDEX --scheduler unknown://", 1, "can't reach"),
        ("evaluate GALLERY/brick --preset texture", 1, "subfolders"),
        ("frobnicate", 2, "invalid choice"),
    ],
)
def test_a_mistake_is_one_line(built, gallery, line, status, message):
    words = [word.replace("INDEX", str(built)).replace("GALLERY", str(gallery)) for word in line.split()]
    done = command(*words, status=status)
    assert done.stdout == "" and message in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_terminal_gets_a_progress_bar(folder, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(
        [sys.executable, "-m", "cloudindex", "build", folder, tmp_path / "index"],
        stderr=theirs,
        cwd=ROOT,
        check=True,
    )
    assert b"indexing" in os.read(ours, 4096)


def test_a_worker_that_dies_is_one_line(folder, tmp_path):
    code = "import os, sys, cloudindex.ingest.describing as d; d.read_parts = lambda *a: os._exit(9); "
    code += "from cloudindex.cli import main; "
    done = subprocess.run(
        [sys.executable, "-c", code + "sys.exit(main())", "build", folder, tmp_path / "index"],
        capture_output=True,
        text=True,
        cwd=ROOT,
        check=False,
    )
    assert (
        done.returncode == 1
        and done.stderr.startswith("cloudindex: a worker died")
        and done.stderr.count("\n") == 1
    )


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_resumes(tmp_path, blow):
    for number in range(400):
        save(noise(number), tmp_path / f"files/{number}.png")
    slowed = "import sys, time, cloudindex.ingest.describing as d; real = d.read_parts; "
    slowed += "d.read_parts = lambda *a: time.sleep(0.05) or real(*a); "
    slowed += "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "  # if run with &
    slowed += "from cloudindex.cli import main; sys.exit(main())"
    arguments = "build", tmp_path / "files", tmp_path / "index", "--workers", "2"
    build, committed = subprocess.Popen([sys.executable, "-c", slowed, *arguments], cwd=ROOT), 0
    while not committed and build.poll() is None:
        time.sleep(0.05)
        with contextlib.suppress(IndexNotFoundError):
            committed = len(Index.open(tmp_path / "index"))
    build.send_signal(blow)
    assert build.wait() in (130, -signal.SIGKILL)
    [report] = objects(*arguments)
    assert report["added"] + report["unchanged"] == 400 and report["unchanged"] >= committed > 0
