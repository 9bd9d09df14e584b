"""`serve deploy` with the file in serve/, on a local cluster that has a key. The tests run in order."""

import json
import select
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from tests.cluster.local_cluster import ROOT, LocalCluster, free_port, need, wait_for
from tests.serving.client import Client, Load

KEY = "kunci-rahasia-0123456789"
HOST = "127.1"  # loopback to the kernel, but not a spelling that lrmt takes for it


@pytest.fixture(scope="module")
def cluster():
    variables = {"RAY_metrics_report_interval_ms": "2000", "RAY_worker_niceness": "0"}
    with LocalCluster(LRMT_API_KEY=KEY, **variables) as cluster:
        cluster.start_head("--num-cpus=2")
        wait_for(lambda: cluster.ask_dashboard("/api/version"), cluster.head)
        yield cluster


@pytest.fixture(scope="module")
def service(cluster):
    config, port = yaml.safe_load((ROOT / "serve" / "local.yaml").read_text()), free_port()
    config["http_options"] = {"host": HOST, "port": port}

    def applications():
        time.sleep(0.5)  # asking is costly, and the tests ask in loops
        return cluster.ask_dashboard("/api/serve/applications/")["applications"]

    def deploy(run, environment=None, **arguments):
        (application,) = config["applications"]
        application["args"] = {"runs": [str(run)], "threads": 1, **arguments}
        application["runtime_env"] = {"env_vars": environment} if environment else {}
        (file := cluster.home / "serve.yaml").write_text(yaml.safe_dump(config))
        cluster.start("serve", "deploy", file, f"--address={cluster.dashboard}").finish()
        return wait_for(
            lambda: (found := applications()["lrmt"])["status"] in ("RUNNING", "DEPLOY_FAILED") and found
        )

    client = Client(f"http://127.0.0.1:{port}", KEY)
    return SimpleNamespace(deploy=deploy, applications=applications, client=client)


@pytest.fixture(scope="module", autouse=True)
def prometheus(cluster):
    """Started first, since a rate takes two scrapes."""
    port = free_port()
    options = [f"--ray-dir={cluster.ray_dir}", f"--prometheus-port={port}", "--no-grafana"]
    cluster.start(sys.executable, "dashboards/start.py", *options)

    def ask(query):
        need("prometheus")
        parameters = {"query": query.replace("$SessionName", ".*")}
        reply = requests.get(f"http://127.0.0.1:{port}/api/v1/query", parameters, timeout=60)
        assert reply.status_code != 400, reply.text
        reply.raise_for_status()
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]

    return ask


def test_an_address_other_than_loopback_is_refused_without_a_key(service, copy_run):
    status = service.deploy(copy_run, {"LRMT_API_KEY": ""})
    assert status["status"] == "DEPLOY_FAILED"
    assert f"other machines can reach {HOST}" in status["deployments"]["Gateway"]["message"]
    assert list(service.applications()) == ["lrmt"]


def test_the_deployed_server_answers_the_holders_of_its_key(service, copy_run):
    # A batch waits until it is full, which lets the next tests hold requests for as long as they like.
    scaling = {"batch_size": 16, "batch_wait_ms": 3_600_000, "max_queue": 16}
    assert service.deploy(copy_run, **scaling, scale_up_seconds=1, max_replicas=2)["status"] == "RUNNING"
    wait_for(lambda: service.client.get("/health").status_code == 200)
    stranger = Client(service.client.url)
    assert stranger.post("007", api_key=KEY).json() == {"translatedText": "007"}
    assert [stranger.post("Halo", api_key=key).status_code for key in (None, KEY[::-1])] == [400, 403]
    assert stranger.get("/metrics").status_code == 403


def test_sixteen_concurrent_requests_are_one_batch_and_each_gets_its_own_answer(service):
    texts = [f"Kalimat {number}" for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(service.client.translate, texts)) == texts
    assert [service.client.metric(f"batch_size_{part}") for part in ("count", "sum")] == [1, 16]


def test_a_backlog_gets_503_and_a_second_replica(service):
    def replicas():
        (model,) = (one for name, one in service.applications().items() if name != "lrmt")
        return model["deployments"]["Model"]["target_num_replicas"]

    assert replicas() == 1
    with ExitStack() as callers:

        def ask(source, target):
            connection = callers.enter_context(closing(HTTPConnection(urlsplit(service.client.url).netloc)))
            connection.request(
                "POST", "/translate", f"q=Kalimat&source={source}&target={target}&api_key={KEY}"
            )
            return connection

        # One request whose batch never fills holds up all those in the other direction.
        ask("jv", "id")
        wait_for(lambda: service.client.get("/health").ok)
        waiting = {(one := ask("id", "jv")).sock: one for _ in range(100)}
        reply = waiting[select.select(list(waiting), [], [], 300)[0][0]].getresponse()
        assert (reply.status, reply.getheader("Retry-After")) == (503, "5")
        assert json.load(reply) == {"error": "The server is overloaded; try again"}
        wait_for(lambda: replicas() == 2)


def test_deploying_another_run_fails_no_request(service, phrase_run):
    with Load(service.client, padding=15) as load:
        assert service.deploy(phrase_run)["status"] == "RUNNING"
        wait_for(lambda: not any("copy" in name for name in service.applications()))
        load.wait()
    assert len(load.forms()) == 2
    assert all("{}" in form for form in load.forms())


def test_each_dashboard_query_has_data(prometheus, service):
    panels = json.loads((ROOT / "dashboards" / "serving.json").read_text())["panels"]
    with Load(service.client):
        for target in (target for panel in panels for target in panel["targets"]):
            query = target["expr"].replace("tokens", "lines")  # these two kinds of translator count no tokens
            wait_for(lambda: any(value > 0 for value in prometheus(query)))  # noqa: B023


def test_the_cluster_listens_on_loopback_and_logs_no_key_or_text(cluster):
    assert cluster.head.listening_hosts() == {"127.0.0.1"}
    logs = [file for file in (cluster.ray_dir / "session_latest" / "logs").rglob("*") if file.is_file()]
    assert any(file.name.startswith("replica") for file in logs)
    for secret in (KEY, "Dokter belum", "Kalimat"):
        assert [file.name for file in logs if secret.encode() in file.read_bytes()] == []
