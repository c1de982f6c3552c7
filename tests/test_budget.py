"""The memory budget, among threads, forks, interrupts and killed workers."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from cloudindex import ImageError
from cloudindex.images import budget
from cloudindex.images.budget import Claim, SharedBudget
from cloudindex.images.decode import decode
from cloudindex.images.parts import read_parts, read_region
from cloudindex.images.reading import Reading
from tests.conftest import python
from tests.pictures import encoded

MB = 1 << 20
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setenv(budget.VARIABLE, "100")


def gets(megabytes, seconds=20):
    """Whether another thread gets this much in time."""

    def take():
        with Claim() as claim:
            claim.take(megabytes * MB)

    thread = threading.Thread(target=take, daemon=True)
    thread.start()
    thread.join(seconds)
    return not thread.is_alive()


def hold_in_turns(held, peaks, slot):
    for size in np.random.default_rng(slot).integers(2, 70, 25).tolist():
        with Claim() as claim:
            claim.take(size * MB)
            held[slot] = size
            time.sleep(0.002)
            with held.get_lock():
                peaks[slot] = max(peaks[slot], sum(held))
            with held.get_lock():
                held[slot] = 0


def test_threads_share_the_budget_and_never_pass_it():
    held, peaks = FORK.Array("i", 6), FORK.Array("i", 6)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda slot: hold_in_turns(held, peaks, slot), range(6)))
    assert 70 < max(peaks) <= 100


def test_forked_workers_share_the_budget_and_never_pass_it():
    held, peaks, shared = FORK.Array("i", 6), FORK.Array("i", 6), SharedBudget()
    workers = [
        FORK.Process(target=lambda slot=slot: (shared.join(), hold_in_turns(held, peaks, slot)), daemon=True)
        for slot in range(6)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 6 and 70 < max(peaks) <= 100


def test_a_killed_worker_gives_its_share_back():
    shared, (receiver, sender) = SharedBudget(), FORK.Pipe(False)

    def take(then):
        shared.join()
        with Claim() as claim:
            claim.take(80 * MB)
            sender.send(True)
            time.sleep(then)

    holder, waiter = (FORK.Process(target=take, args=(then,), daemon=True) for then in (60, 0))
    holder.start()
    assert receiver.poll(20) and receiver.recv()
    waiter.start()
    assert not receiver.poll(0.3)
    os.kill(holder.pid, signal.SIGKILL)
    assert receiver.poll(20)


def test_a_child_forked_while_the_budget_is_held_has_all_of_it():
    with Claim() as claim:
        claim.take(90 * MB)
        child = FORK.Process(target=lambda: os._exit(not gets(90)))
        child.start()
        child.join()
        assert not gets(90, 0.1)
    assert child.exitcode == 0 and gets(100)


INTERRUPTED = """
import random, signal, threading
from cloudindex.images.budget import Claim
def take():
    with Claim() as claim:
        claim.take(90 << 20)
def interrupt(number, frame):
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
caught = []  # A notebook keeps the traceback, and with it every frame's variables.
while len(caught) < 3000:
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
        for _ in range(10_000):
            take()
    except KeyboardInterrupt as error:
        caught.append(error)
thread = threading.Thread(target=take, daemon=True)
thread.start()
thread.join(20)
print(thread.is_alive())
"""


def test_thousands_of_interrupts_leave_nothing_held():
    assert python(INTERRUPTED) == "False\n"


def test_a_picture_that_cannot_fit_is_refused_with_the_remedy():
    content = encoded(Image.new("RGBA", (6000, 4000)), compress_level=1)
    with pytest.raises(ImageError, match="budget is 100 MB: raise CLOUDINDEX_DECODE_MB") as raised:
        decode(content, 100)
    assert raised.value.transient


def test_an_open_reader_of_tiles_counts_until_it_is_abandoned(monkeypatch):
    content = encoded(Image.new("RGB", (4000, 4000)), "JPEG")
    tiles = read_parts(content, 100, Reading(tile=256))
    next(tiles)
    assert not gets(60, 0.1)
    assert read_region(content, None, (0, 0, 9, 9), 100).size == (4000, 4000)  # Its own thread can't wait.
    monkeypatch.setattr(budget, "ABANDONED_SECONDS", 0)
    assert gets(60)


def test_a_kept_page_gives_way(tmp_path):
    Image.new("RGB", (4000, 4000)).save(path := tmp_path / "scan.jpg")
    read_region(path, None, (0, 0, 9, 9), 100)
    kept = [claim for claim in budget._open_claims() if claim.size > 60 * MB]
    assert len(kept) == 1 and gets(60) and kept[0].kept is None


PEAK = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from cloudindex.images.decode import decode
from cloudindex.images.parts import read_parts
from cloudindex.images.reading import Reading
def whole(_): decode(sys.argv[1], 100)
def tiles(_): list(read_parts(sys.argv[1], 100, Reading(tile=1000)))
def status(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
before = status("VmRSS")
with ThreadPoolExecutor(8) as pool:
    list(pool.map(globals()[sys.argv[2]], range(24)))
print(status("VmHWM") - before)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux's /proc")
@pytest.mark.parametrize(
    "name, read", [("a.png", "whole"), ("a.png", "tiles"), ("a.bmp", "tiles"), ("a.jpg", "tiles")]
)
def test_many_workers_on_large_pictures_stay_near_the_budget(tmp_path, name, read):
    Image.new("RGB", (4000, 4000)).save(path := tmp_path / name)  # 61 MB, decoded
    assert int(python(PEAK, path, read)) < 200
