"""The writer's lock on an object store."""

import signal
import time
import uuid

import pytest

from lrmt.errors import InputError, RunError
from lrmt.runs import lock
from lrmt.storage import Folder
from tests.cluster.local_cluster import wait_for


@pytest.fixture
def folder(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    return Folder.at(f"{bucket}/{uuid.uuid4().hex}")


def test_a_second_writer_is_refused_until_the_first_ends(folder):
    with lock.sole_writer(folder), pytest.raises(InputError, match="another process is writing"):
        lock.sole_writer(folder).__enter__()
    assert not folder.exists(lock.LOCK)


def test_the_lease_of_a_killed_writer_runs_out(folder, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    folder.write_bytes(lock.LOCK, b"killed 1")
    with lock.sole_writer(folder):
        assert not folder.read_bytes(lock.LOCK).startswith(b"killed")


@pytest.mark.parametrize(
    "handler", [signal.default_int_handler, signal.SIG_IGN], ids=["terminal", "background"]
)
def test_a_writer_that_lost_its_lease_stops(folder, handler, request):
    earlier = signal.signal(signal.SIGINT, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def take_over():
        folder.write_bytes(lock.LOCK, b"successor %d" % time.time_ns())

    with pytest.raises(RunError, match="another process took over"), lock.sole_writer(folder):
        wait_for(take_over)
    assert folder.read_bytes(lock.LOCK).startswith(b"successor")
