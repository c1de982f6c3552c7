"""Weights and the cache, with a network of a few bytes whose converter is this module."""

import hashlib
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cloudindex import StorageError, UnavailableError, VersionError
from cloudindex.networks import cache
from cloudindex.networks.cache import cache_file, fetch, read_parts
from cloudindex.networks.network import WEIGHTS_FILE, Network
from tests.conftest import python

CONTENT = bytes(range(200))
TINY = Network(
    "owner/tiny", "c0ffee", {WEIGHTS_FILE: hashlib.sha256(CONTENT).hexdigest()}, 1, "neural", __name__, 1
)


def convert(files):
    with open(os.environ["CONVERSIONS"], "a") as tally:
        tally.write("x")
    time.sleep(float(os.environ.get("CONVERSION_SECONDS", "0")))
    values = np.frombuffer(files[WEIGHTS_FILE].read_bytes(), np.uint8)
    return {"forwards": values, "backwards": values[::-1]}


@pytest.fixture
def network():
    """A new value, of which the process remembers nothing."""
    return replace(TINY)


@pytest.fixture(autouse=True)
def conversions(tmp_path, monkeypatch):
    """Counts the conversions of every process, into an empty cache."""
    (tmp_path / "tally").touch()
    monkeypatch.setenv("CONVERSIONS", str(tmp_path / "tally"))
    monkeypatch.setenv("CLOUDINDEX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CLOUDINDEX_WEIGHTS", raising=False)
    return lambda: len((tmp_path / "tally").read_text())


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / WEIGHTS_FILE).write_bytes(CONTENT)
    return tmp_path / "weights"


@pytest.fixture(autouse=True)
def downloads(weights, monkeypatch):
    """The requests that Hugging Face's client would have been given."""
    requests = []

    def download(repository, name, revision=None):
        requests.append((repository, name, revision))
        return weights / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return requests


def forwards(network, weights=None):
    return read_parts(network, ["forwards"], weights and str(weights))[0].tobytes()


def test_what_a_killed_conversion_left_is_deleted_by_the_next(network, tmp_path):
    abandoned = tmp_path / "cache" / f"{cache_file(network).stem}-staging-x"
    abandoned.mkdir(parents=True)
    assert fetch(network).is_file() and not abandoned.exists()


def test_the_pinned_revision_is_downloaded_and_converted_once(network, downloads, conversions, caplog):
    with caplog.at_level(logging.INFO):
        assert fetch(network).is_file()
    assert "fetching owner/tiny (1 MB)" in caplog.text
    assert forwards(network) == CONTENT
    assert downloads == [("owner/tiny", WEIGHTS_FILE, "c0ffee")] and conversions() == 1
    assert forwards(replace(network, conversion=2)) == CONTENT and conversions() == 2


def test_a_download_of_other_weights_is_refused(network, weights, conversions):
    (weights / WEIGHTS_FILE).write_bytes(b"other")
    with pytest.raises(VersionError, match="other weights"):
        fetch(network)
    assert conversions() == 0


def test_a_folder_stands_in_for_the_download(network, weights, downloads, tmp_path, monkeypatch):
    assert forwards(network, weights) == CONTENT
    monkeypatch.setenv("CLOUDINDEX_WEIGHTS", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"can't read .*owner/tiny/tree/c0ffee"):
        forwards(network)
    weights.rename(tmp_path / "tiny")
    assert forwards(network) == CONTENT and not downloads


def test_a_folder_is_hashed_again_only_when_it_changes(network, weights, monkeypatch):
    forwards(network, weights)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_checked", set())
        patch.setattr(cache, "check", lambda *_: pytest.fail("hashed again"))
        forwards(network, weights)
    (weights / WEIGHTS_FILE).write_bytes(CONTENT[::-1])
    os.utime(weights / WEIGHTS_FILE, (1, 1))
    with pytest.raises(VersionError, match="other weights"):
        forwards(network, weights)


def test_no_damage_to_the_cache_reaches_a_reader(network, conversions, caplog):
    path = fetch(network)
    whole = path.read_bytes()
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        assert forwards(network) == CONTENT
    path.write_bytes(whole[:100])
    before = conversions()
    assert forwards(network) == CONTENT and conversions() == before + 1
    assert "will be made again" in caplog.text


def test_an_unwritable_cache_is_logged_and_fails_only_fetch(network, conversions, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert forwards(network) == forwards(network) == CONTENT and conversions() == 1
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "CLOUDINDEX_CACHE" in caplog.text
    with pytest.raises(StorageError, match="CLOUDINDEX_CACHE"):
        fetch(network)


def test_an_interrupted_conversion_leaves_no_lock(network, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"{__name__}.convert", interrupt)
        fetch(network)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(forwards, network).result(timeout=20) == CONTENT


def test_processes_that_start_together_convert_once(weights, conversions, monkeypatch):
    monkeypatch.setenv("CONVERSION_SECONDS", "1")
    code = f"""
import multiprocessing, sys
from {__name__} import TINY, forwards
with multiprocessing.Pool(3) as pool:
    print(len(set(pool.starmap(forwards, [(TINY, sys.argv[1])] * 3, chunksize=1))))
"""
    assert python(code, weights).strip() == "1" and conversions() == 1


def test_a_missing_extra_is_named_before_any_download(network, downloads):
    with pytest.raises(UnavailableError, match="'neural' extra"):
        fetch(replace(network, converter="not_installed"))
    assert not downloads
