"""Sweeps on a cluster of two nodes, each with room for one replica."""

import subprocess
from collections import Counter

import pytest

from lrmt.runs.folder import Run
from tests.cluster.gate import Gate, is_running
from tests.cluster.local_cluster import LocalCluster, need, wait_for


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster() as cluster:
        cluster.start_head("--num-cpus=1", "--include-dashboard=false")
        yield cluster


@pytest.fixture
def second_node(cluster):
    node = cluster.add_node()
    yield node
    node.kill_family()


def run_until(gate, sweep, commits, replicas):
    """Returns the replicas, once that many commits have been made and each waits with another."""
    wait_for(lambda: len(gate.notes("commit")) == commits and len(gate.held()) == replicas, sweep)
    return gate.held()


def test_a_killed_driver_resumes_on_fewer_nodes(cluster, second_node, recipe, tmp_path, check_rows):
    out, first, second, third = tmp_path / "run", *(Gate(tmp_path / name) for name in "123")
    sweep = cluster.lrmt("sweep", recipe, "--out", out, gate=first)
    run_until(first, sweep, commits=0, replicas=2)
    for commits in range(1, 7):
        first.admit(1)
        wait_for(lambda: len(first.notes("commit")) == commits, sweep)  # noqa: B023
    replicas = wait_for(first.held, sweep)
    sweep.kill()
    wait_for(lambda: not any(is_running(pid) for pid, _ in replicas))
    second_node.kill_family()
    before = {file: file.stat().st_mtime_ns for file in (out / "translations").iterdir()}

    second.open()
    assert (
        "6 cells are done; 4 to compute" in cluster.lrmt("sweep", recipe, "--out", out, gate=second).finish()
    )
    assert len(second.notes("load")) == 1
    assert len(second.notes("commit")) == 4
    assert len({*first.notes("commit"), *second.notes("commit")}) == 10
    assert before == {file: file.stat().st_mtime_ns for file in before}
    check_rows(out)

    assert "10 cells are done" in cluster.lrmt("sweep", recipe, "--out", out, gate=third).finish()
    assert third.notes("load") == third.notes("held") == []


def test_a_sweep_outlives_a_replica_and_a_node(cluster, second_node, recipe, gate, tmp_path, check_rows):
    sweep = cluster.lrmt("sweep", recipe, "--out", tmp_path / "run", gate=gate)
    assert len({node for _, node in run_until(gate, sweep, commits=0, replicas=2)}) == 2
    gate.admit(1, then_die=True)  # after its commit and before its report: the row could be doubled
    run_until(gate, sweep, commits=1, replicas=2)
    second_node.kill_family()  # before its replica's commit: the row could be lost
    gate.open()

    output = sweep.finish()
    assert output.count("was lost") == 2
    assert "Traceback" not in output
    assert list(Counter(gate.notes("commit")).values()) == [1] * 10
    check_rows(tmp_path / "run")


def test_a_replica_that_always_crashes_ends_the_sweep(cluster, recipe, gate, tmp_path):
    gate.crash_every_load()
    output = cluster.lrmt("sweep", recipe, "--out", tmp_path / "run", gate=gate).finish(status=1)
    assert len(gate.notes("load")) == 3
    assert "3 replicas in a row crashed" in output
    assert "cells are incomplete; run the same command again" in output.splitlines()[-1]
    assert "Traceback" not in output and "raylet" not in output
    assert any("Gave up" in note for note in Run.open(tmp_path / "run").manifest()["notes"])


def test_a_folder_that_one_node_cannot_see_is_refused(cluster, recipe, gate, tmp_path):
    need("unshare")
    disk = tmp_path / "disk"
    disk.mkdir()
    own_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        disk,
    ]
    if subprocess.run([*own_disk, "true"]).returncode:
        pytest.skip("unshare may not make a mount namespace here")
    node = cluster.add_node(*own_disk)
    output = cluster.lrmt("sweep", recipe, "--out", disk / "run", gate=gate).finish(status=2)
    data = ["--train", "sample:train", "--source", "eng", "--target", "ind", "--out", disk / "trained"]
    training = cluster.lrmt("train", "bilingual", "preset=bilingual", *data).finish(status=2)
    node.kill_family()
    assert "is not visible from every node" in training.splitlines()[-1]
    assert not (disk / "trained" / "model" / "progress.json").exists()
    (line,) = output.splitlines()
    assert line.startswith(f"lrmt: {disk / 'run'} is not visible from every node")
    assert gate.notes("load") == []
    assert not (disk / "run" / "translations").exists()
