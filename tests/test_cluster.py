"""A real Dask cluster on loopback."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster

from cloudindex import Index
from tests.conftest import command
from tests.pictures import noise, save


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def test_the_command_builds_on_a_cluster_and_sees_changes(client, folder, tmp_path):
    build = "build", folder, tmp_path / "index", "--scheduler", client.scheduler.address
    (folder / "broken.png").write_bytes(b"\x89PNG")
    assert command(*build).stdout == "6 added, 0 unchanged, 1 skipped\n"
    save(noise(77), folder / "a/0.png")
    assert "1 updated" in command(*build).stdout
    assert Index.open(tmp_path / "index").search(noise(77))[0].distance < 1e-3


def test_a_worker_killed_midway_costs_nothing_but_time(client, index, tmp_path):
    for number in range(300):
        save(noise(number), tmp_path / f"files/{number}.png")
    victims = [next(iter(client.run(os.getpid).values()))]

    def kill_one(done, total):
        if done > 60 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    report = index.sync(tmp_path / "files", executor=client.get_executor(pure=False), progress=kill_one)
    with Index.create(tmp_path / "local") as local:
        local.sync(tmp_path / "files")
        assert not victims and report.added == 300 and list(index) == list(local)
        np.testing.assert_allclose(index.export()[1], local.export()[1], atol=1e-5)
