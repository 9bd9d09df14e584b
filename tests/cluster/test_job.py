"""One sweep as a researcher runs it: a Ray job on an autoscaling cluster, on S3, watched by Prometheus."""

import json
import re
import sys
from importlib import resources
from types import SimpleNamespace

import pytest
import requests

from lrmt.runs.folder import REPORT, Run
from lrmt.storage import Folder
from tests.cluster.gate import Gate
from tests.cluster.local_cluster import ROOT, LocalCluster, free_port, need, wait_for

PANELS = json.loads((ROOT / "dashboards" / "sweep.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
GPU_QUERIES = [query for query in QUERIES if "ray_node_g" in query]


@pytest.fixture(scope="module")
def cluster(bucket):
    with LocalCluster(RAY_metrics_report_interval_ms="2000") as cluster:
        cluster.start_autoscaling_head({"CPU": 1, "GPU": 1}, max_workers=2)
        wait_for(lambda: cluster.ask_dashboard("/api/version"), cluster.head)
        yield cluster


@pytest.fixture(scope="module")
def prometheus(cluster):
    """Started as on a real head. Returns the function that asks it."""
    need("prometheus")
    port = free_port()
    options = [f"--ray-dir={cluster.ray_dir}", f"--prometheus-port={port}", "--no-grafana"]
    server = cluster.start(sys.executable, "dashboards/start.py", *options)

    def ask(query):
        assert server.poll() is None, server.output()
        parameters = {"query": query.replace("$SessionName", "session_.+")}
        reply = requests.get(f"http://127.0.0.1:{port}/api/v1/query", parameters, timeout=60)
        assert reply.status_code != 400, reply.text
        reply.raise_for_status()
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]

    return ask


def gpus_of(cluster):
    nodes = cluster.ask_dashboard("/api/v0/nodes")["data"]["result"]["result"]
    return sum(node["resources_total"].get("GPU", 0) for node in nodes if node["state"] == "ALIVE")


@pytest.fixture(scope="module")
def sweep(cluster, bucket, prometheus, recipe, tmp_path_factory):
    """Runs the job, holding it after six cells, and returns what was seen on the way."""
    for split in ("train", "test"):
        sample = resources.files("lrmt") / "sample" / f"{split}.tsv"
        Folder.at(bucket).write_bytes(f"corpora/{split}.tsv", sample.read_bytes())
    gate, seen = Gate(tmp_path_factory.mktemp("gate")), SimpleNamespace(out=f"{bucket}/runs/tiny")
    arguments = [
        *(recipe, f"corpora.0.path={bucket}/corpora/train.tsv", f"test={bucket}/corpora/test.tsv"),
        *("cluster.device=rehearsal", "cluster.gpu_memory_gib=80", "--out", seen.out),
    ]
    seen.gpus_before = gpus_of(cluster)
    environment = f"--runtime-env-json={json.dumps(gate.runtime_env)}"
    job = cluster.submit("--submission-id=tiny", environment, "--", "jobs/scaling_sweep.py", *arguments)
    wait_for(lambda: len(gate.held()) == 2, job)
    seen.nodes = {node for _, node in gate.held()}
    seen.gpus_during, seen.hosts = gpus_of(cluster), cluster.head.listening_hosts()
    seen.job_during = cluster.ask_dashboard("/api/jobs/tiny")
    gate.admit(6)
    second_writer = cluster.lrmt("sweep", *arguments)
    wait_for(lambda: prometheus('ray_lrmt_cells{state="done"}') == [6], job)
    seen.cells_left = wait_for(lambda: prometheus('ray_lrmt_cells{state="left", run="tiny"}'), job)
    seen.answers = {
        query: wait_for(lambda: prometheus(query), job)  # noqa: B023
        for query in QUERIES
        if query not in GPU_QUERIES
    }
    seen.second_writer = second_writer.finish(status=2)
    gate.open()
    seen.output = job.finish()
    return seen


def test_the_job_shows_in_the_dashboard(cluster, sweep):
    assert sweep.job_during["status"] == "RUNNING"
    assert sweep.job_during["entrypoint"].startswith("jobs/scaling_sweep.py")
    assert cluster.ask_dashboard("/api/jobs/tiny")["status"] == "SUCCEEDED"
    assert f"Report: {sweep.out}/{REPORT}" in cluster.ask_dashboard("/api/jobs/tiny/logs")["logs"]


def test_the_job_without_a_recipe_is_the_quickstart(cluster, recipe):
    model = f"models=[{recipe.parent / 'model'}]"
    output = cluster.submit("--", "jobs/scaling_sweep.py", model, "--plan", "cluster.device=cpu").finish()
    assert "Cells: 16 in 1 ladders" in output


def test_corpora_and_the_run_folder_work_on_s3(sweep, check_rows, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LRMT_CACHE", str(tmp_path / "cache"))
    check_rows(sweep.out)
    assert b"<html" in Run.open(sweep.out).folder.read_bytes(REPORT)
    assert sweep.second_writer == (
        f"lrmt: another process is writing to {sweep.out}; wait for it or choose another --out\n"
    )
    (tmp_path / "in.txt").write_text("Good morning.\nThe rice is ready.\n")
    result = cli("translate", sweep.out, tmp_path / "in.txt", "--source", "eng", "--target", "jav")
    assert result.returncode == 0
    assert [bool(line) for line in result.stdout.splitlines()] == [True, True]


def test_the_autoscaler_grows_from_zero_and_shrinks(cluster, sweep):
    assert (sweep.gpus_before, sweep.gpus_during, len(sweep.nodes)) == (0, 2, 2)
    wait_for(lambda: gpus_of(cluster) == 0, cluster.head)


def test_the_cluster_listens_on_loopback_only(sweep):
    assert sweep.hosts == {"127.0.0.1"}


def test_each_dashboard_query_has_data(sweep):
    assert sweep.cells_left == [4]
    assert len(sweep.answers) == len(QUERIES) - len(GPU_QUERIES) == 9
    assert all(value >= 0 for values in sweep.answers.values() for value in values)
    by_title = {panel["title"]: sweep.answers.get(panel["targets"][-1]["expr"]) for panel in PANELS[1:]}
    assert 0.5 < by_title["Prefix reuse"][0] < 1
    assert by_title["KV memory"][0] > 0
    assert by_title["Retries"] == [0]


def test_the_gpu_queries_name_metrics_that_ray_has(prometheus):
    from ray.dashboard.modules.reporter.reporter_agent import METRICS_GAUGES

    names = set(re.findall(r"ray_(\w+)", " ".join(GPU_QUERIES)))
    assert len(names) == 3
    assert names <= METRICS_GAUGES.keys()
    for query in GPU_QUERIES:
        wait_for(lambda: prometheus(query) is not None)  # noqa: B023


def test_the_panels_join_the_dashboard_that_ray_embeds(cluster, prometheus):
    wait_for(lambda: prometheus("vector(1)"))
    folder = cluster.ray_dir / "session_latest" / "metrics" / "grafana" / "dashboards"
    core = json.loads((folder / "default_grafana_dashboard.json").read_text())
    assert core["uid"] == "rayDefaultDashboard"
    assert {"datasource", "SessionName"} <= {variable["name"] for variable in core["templating"]["list"]}
    ours, rays = core["panels"][: len(PANELS)], core["panels"][len(PANELS) :]
    assert ours == PANELS
    assert min(panel["gridPos"]["y"] for panel in rays) >= ours[-1]["gridPos"]["y"] + ours[-1]["gridPos"]["h"]
    ids = {one["id"] for panel in rays for one in (panel, *panel.get("panels", ()))}
    assert not ids & {panel["id"] for panel in ours}
