"""One `lrmt serve` with a statistical, a many-shot and a neural run. The tests are its life, in order."""

import re
import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from urllib.error import HTTPError

import psutil
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from libretranslatepy import LibreTranslateAPI
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import lrmt
from lrmt.languages import resolve_language
from lrmt.serving.catalog import SAMPLED, read_catalog
from tests.cluster.local_cluster import LocalCluster, wait_for
from tests.serving.client import Client, Load

SECRET = "rahasiakeluarga"


@pytest.fixture(scope="module")
def server(copy_run, many_shot_run, neural_run, tmp_path_factory):
    link = tmp_path_factory.mktemp("live") / "current"
    link.symlink_to(copy_run)
    with LocalCluster() as machine:
        # As on a user's machine, nothing in the environment keeps Ray to loopback.
        machine.environment = {k: v for k, v in machine.environment.items() if not k.startswith("RAY_")}
        words = [link, many_shot_run, neural_run, "--port=0", "--watch", "--set=threads=1"]
        process = machine.start(sys.executable, "-m", "lrmt", "serve", *words, RAY_TMPDIR=str(machine.home))
        url = wait_for(lambda: re.search(r"Serving at (\S+)\n", process.output()), process)[1]
        yield SimpleNamespace(
            client=Client(url), url=url, process=process, link=link, ray_dir=machine.ray_dir
        )


def replicas(server, kind):
    """The processes of the models of one kind of translator."""
    found = []
    for process in server.process.family():
        with suppress(psutil.NoSuchProcess):
            found += [process] if f"ServeReplica:lrmt.model.{kind}" in " ".join(process.cmdline()) else []
    return found


def point(link, run):
    link.with_name("next").symlink_to(run)
    link.with_name("next").replace(link)


def test_a_many_shot_runs_first_request_reuses_its_prefix(server, many_shot_run):
    for offer, codes in zip(read_catalog([many_shot_run]), (("en", "jv"), ("jv", "en")), strict=True):
        assert server.client.metric("lines_total", direction=offer.direction) == 0
        answer = server.client.translate("Sugeng enjing.", *codes)
        greedy = offer.spec.load(offer.folder)
        assert (
            server.client.metric("tokens_total", direction=offer.direction, kind="cached")
            == greedy.prefix_tokens
            > 500
        )
        assert answer == greedy.translate(["Sugeng enjing."], offer.source, offer.target)[0].hypothesis
    assert (server.client.models()["en-jv"]["test"], server.client.models()["en-jv"]["notes"]) == (
        None,
        [SAMPLED],
    )


def test_directions_share_one_replica_and_answer_as_their_run(server, neural_run):
    assert [len(replicas(server, kind)) for kind in ("copy", "prompted", "neural")] == [1, 1, 1]
    texts = ["Saya makan nasi.", "The quick brown fox.", "Why?"]
    for source, target in (("eng", "ind"), ("ind", "eng")):
        expected = [
            one.hypothesis for one in lrmt.load_translator(neural_run).translate(texts, source, target)
        ]
        assert len(set(expected)) > 1
        assert server.client.translate(texts, resolve_language(source).short_code, target) == expected


def test_a_better_run_replaces_the_old_one_with_no_failed_request(server, phrase_run, tmp_path):
    broken = shutil.copytree(phrase_run, tmp_path / "broken")
    for file in broken.glob("model/*.safetensors"):
        file.write_bytes(b"half a copy")
    (neural,) = replicas(server, "neural")
    with Load(server.client) as load:
        point(server.link, broken)
        wait_for(lambda: re.search("go on serving: .* is damaged", server.process.output()), server.process)
        assert load.forms() == {Load.SENTENCE}
        point(server.link, phrase_run)
        wait_for(lambda: "phrase from phrase" in server.process.output(), server.process)
        wait_for(lambda: not replicas(server, "copy"), server.process)
        load.wait()
    (better,) = lrmt.load_translator(phrase_run).translate([Load.SENTENCE.format(1000)], "ind", "jav")
    assert load.forms() == {Load.SENTENCE, better.hypothesis.replace("1000", "{}")} != {Load.SENTENCE}
    assert replicas(server, "neural") == [neural]


def test_a_killed_replica_comes_back_and_each_caller_gets_its_own_answer(server):
    (victim,) = wait_for(lambda: len(found := replicas(server, "phrase")) == 1 and found)
    with Load(server.client) as load:
        victim.kill()
        wait_for(lambda: server.client.get("/health").status_code == 503, server.process)
        wait_for(lambda: server.client.get("/health").status_code == 200, server.process)
        load.wait()
    assert len(load.forms()) == 1
    assert "{}" in load.forms().pop()
    assert [one.pid != victim.pid for one in replicas(server, "phrase")] == [True]


def test_the_real_libretranslate_client_works(server, phrase_run):
    api, text = LibreTranslateAPI(server.url), "Dokter belum datang.\n\n  Saya makan nasi."
    first, second = lrmt.load_translator(phrase_run).translate(text.split("\n\n  "), "ind", "jav")
    assert api.translate(text, "id", "jv") == f"{first.hypothesis}\n\n  {second.hypothesis}" != text
    assert api.translate(text, "auto", "jv") == api.translate(text, "id", "jv")
    assert api.detect("We will go to the market tomorrow.")[0]["language"] == "en"
    assert {"code": "id", "name": "Indonesian", "targets": ["en", "jv"]} in api.languages()
    with pytest.raises(HTTPError) as refusal:
        api.translate(text, "id", "de")
    assert (refusal.value.code, refusal.value.read()) == (400, b'{"error":"de is not supported"}')


def test_schemathesis_finds_no_server_error(server):
    schema, statuses = schemathesis.openapi.from_url(f"{server.url}/openapi.json"), []
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]

    def send(case):
        statuses.append(case.call_and_validate(checks=checks).status_code)
        if case.path == "/translate" and isinstance(case.body, dict):  # random codes never reach a model
            case.body |= {"source": "auto" if len(statuses) % 2 else "id", "target": "jv"}
            statuses.append(case.call_and_validate(checks=checks).status_code)

    for operation in (result.ok() for result in schema.get_all_operations()):
        for mode in list(schemathesis.GenerationMode)[: 2 if operation.method == "post" else 1]:
            brief = settings(max_examples=40, suppress_health_check=list(HealthCheck))
            brief(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()
    assert min(statuses.count(200), statuses.count(400)) > 20


def test_the_page_translates_on_a_phone_with_no_outside_assets(server, browser, tmp_path):
    from playwright.sync_api import expect

    page, asked, errors = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(server.url)
    expect(page.locator("#model")).to_contain_text("chrF++", timeout=60_000)
    text = "Dokter belum datang.\n\n<b>Saya</b> makan nasi."
    page.get_by_label("Text").fill(text)
    with page.expect_response("**/translate"):
        page.get_by_role("button", name="Translate").click()
    expect(page.get_by_role("button", name="Copy")).to_be_enabled()
    translation = page.get_by_label("Translation").inner_text()
    assert translation == server.client.translate(text)
    assert page.locator("#translation *").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.screenshot(path=tmp_path / "phone.png")

    with page.expect_response("**/translate"):
        page.get_by_label("Swap languages").click()
    expect(page.get_by_label("Text")).to_have_value(translation)
    expect(page.get_by_label("Translation")).to_have_text(server.client.translate(translation, "jv", "id"))
    page.get_by_label("Text").fill("a" * 10_001)
    page.get_by_role("button", name="Translate").click()
    expect(page.get_by_role("status")).to_contain_text("exceeds text limit (10000)", timeout=60_000)

    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/frontend/settings")).to_be_visible(timeout=60_000)
    assert [url for url in asked if not url.startswith((server.url, "data:"))] == errors == []


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(
        ("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60
    ) as connection:
        connection.sendall(
            b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_second_server_is_refused_the_port(server, copy_run, cli):
    result = cli("serve", copy_run, "--port", server.url.rpartition(":")[2])
    assert (result.returncode, "cannot listen on 127.0.0.1" in result.stderr) == (2, True)


def test_nothing_listens_beyond_loopback(server):
    assert server.process.listening_hosts() == {"127.0.0.1"}


def test_sigterm_answers_what_was_asked_and_ends_every_process(server):
    for source, target in (("id", "jv"), ("en", "jv"), ("en", "id"), (SECRET, "jv")):
        server.client.post(f"Saya {SECRET}.", source, target, api_key=SECRET)
    requests.post(f"{server.url}/translate?q={SECRET}&source=id&target=jv&api_key={SECRET}", timeout=60)
    requests.post(f"{server.url}/{SECRET}", timeout=60)
    requests.post(f"{server.url}/translate", SECRET, headers={"Content-Type": "application/json"}, timeout=60)

    family, lines = server.process.family(), [f"Line {number}." for number in range(400)]
    (busy,) = replicas(server, "prompted")
    idle_seconds = busy.cpu_times().user
    with ThreadPoolExecutor() as pool:
        long_request = pool.submit(server.client.translate, lines, "en", "jv")
        wait_for(lambda: busy.cpu_times().user > idle_seconds + 0.5 or long_request.done())
        server.process.send_signal(signal.SIGTERM)
        assert len(long_request.result()) == len(lines)
    output = server.process.finish()
    assert len(family) > 8

    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(is_gone, family)))
    assert not re.search(r"\bray\b|Traceback", output, re.IGNORECASE), output


def test_no_log_holds_a_users_text_or_key(server):
    logs = [file for file in (server.ray_dir / "session_latest" / "logs").rglob("*") if file.is_file()]
    assert any(file.name.startswith("proxy") for file in logs)
    words = re.compile(f"{SECRET}|Dokter belum".encode())
    assert [file.name for file in (*logs, server.process.log) if words.search(file.read_bytes())] == []
