"""The API engine against vLLM's real server. A fake server only injects faults."""

import json
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import ray

import lrmt
from benchmarks.vllm_cpu import SETTINGS, vllm_python
from lrmt.corpus.read import read_pairs
from lrmt.engines.base import REFUSED, Request
from lrmt.engines.openai_api import OpenAIEngine
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.runs.folder import Run
from lrmt.translators.spec import parse_spec
from tests.tiny_models import save_tiny_model

KEY = "key-" + "5ec2e7" * 4


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    model = save_tiny_model(folder / "model", head_dim=32)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --served-model-name tiny --dtype float32 --enforce-eager"
    command = [vllm_python(), "-m", "vllm.entrypoints.openai.api_server", "--model", model, *options.split()]
    environment = os.environ | SETTINGS | {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_API_KEY": KEY}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, "--distributed-executor-backend", "uni"], env=environment, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 600
        while "Application startup complete" not in (text := (folder / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, text
            time.sleep(0.5)
        yield model, f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture
def model(real_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", real_server[1])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return real_server[0]


def files_with_the_key(*folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file for file in files if KEY.encode() in file.read_bytes()]


def test_a_sweep_through_the_server_equals_the_local_engine_and_keeps_no_key(model, embedded_ray, tmp_path):
    overrides = ["budgets=0,256", "test_sentences=4", "dev_sentences=2", "decoding.max_tokens=5"]
    lrmt.run_sweep(
        "quickstart", [*overrides, f"models=[{{name: tiny, engine: openai, tokenizer: {model}}}]"], tmp_path
    )
    run = Run.open(tmp_path)
    cell = next(c for c in run.cells() if (c.budget, c.split, c.direction) == (256, "test", "eng-jav"))
    rows = run.rows(run.parts()[cell.id]).to_pylist()
    assert not files_with_the_key(tmp_path, ray._private.worker._global_node.get_logs_dir_path())
    run.folder.subfolder("local").copy_tree(run.folder.at(model), ".")
    spec = run.translators()[cell.translator] | {
        "model": {"name": "tiny", "directory": "local", "dtype": "float32"}
    }
    local = (
        parse_spec(spec)
        .load(run.folder)
        .translate([row["source"] for row in rows], *map(resolve_language, ("en", "jv")))
    )
    assert [(one.raw_output, one.prompt_tokens, one.output_tokens) for one in local] == [
        (row["raw_output"], row["prompt_tokens"], row["output_tokens"]) for row in rows
    ]


def test_synthesis_through_the_server(model, cli, tmp_path):
    (tmp_path / "text.jav").write_text("\n".join(read_pairs("sample:dev", "jav", "eng").sources[:3]))
    words = ["--language", "jav", "--into", "eng", "--model", "tiny", "--engine", "openai", "--max-tokens", 4]
    result = cli(
        "corpus", "synthesize", tmp_path / "text.jav", *words, "--out", tmp_path / "pairs.jsonl", "--json"
    )
    assert json.loads(result.stdout)["languages"][0]["output_tokens"] == 12
    assert not files_with_the_key(tmp_path)


def ask(text="Hello"):
    return Request(chat=("", "", text), max_tokens=3)


def test_the_servers_own_refusals(model, monkeypatch):
    short, long = OpenAIEngine("tiny").generate([ask(), ask("word " * 3000)])
    assert (short.output_tokens, long.finish_reason, long.is_retryable) == (3, "error", False)
    with pytest.raises(InputError, match="will not run absent"):
        OpenAIEngine("absent").generate([ask()])
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(InputError, match="refused the key"):
        OpenAIEngine("tiny").generate([ask()])


ANSWER = 200, {}, {"choices": [{"message": {"content": "Halo"}, "finish_reason": "stop"}]}


@pytest.fixture
def faulty(monkeypatch):
    """A server that gives `replies` in turn, then the last for ever. Returns what it got, and when."""
    servers = []

    def start(*replies, barrier=None):
        received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(
                    (time.monotonic(), json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                )
                status, headers, body = replies[min(len(received), len(replies)) - 1]
                if barrier:
                    barrier.wait(30)
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{servers[-1].server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        return received

    yield start
    for server in servers:
        server.shutdown()


def test_retry_after_is_honoured_and_reasoning_effort_is_sent(faulty):
    received = faulty((429, {"Retry-After": "1"}, {}), ANSWER)
    (completion,) = OpenAIEngine("any", reasoning_effort="minimal").generate(
        [Request(chat=("", "", "Hi"), temperature=None)]
    )
    (first, _), (second, body) = received
    assert (completion.text, body["reasoning_effort"], "temperature" in body) == ("Halo", "minimal", False)
    assert second - first >= 1


def test_concurrency_is_bounded(faulty):
    seen = []
    barrier = threading.Barrier(3, lambda: seen.append(len(received)))
    received = faulty(ANSWER, barrier=barrier)
    OpenAIEngine("any", concurrency=3).generate([ask() for _ in range(9)])
    assert seen == [3, 6, 9]


def test_a_server_that_stays_down_is_left_alone_and_cannot_echo_the_key(faulty):
    received = faulty((503, {"retry-after-ms": "1"}, {"error": {"message": f"down for {KEY}"}}))
    completions = OpenAIEngine("any", concurrency=1).generate([ask() for _ in range(50)])
    assert len(received) == 3 * 6
    assert all(one.is_retryable and KEY not in one.error for one in completions)


@pytest.mark.parametrize(
    ("body", "is_retryable"),
    [
        ({"choices": []}, True),
        ({"error": {"message": "upstream failed"}}, True),
        (b"<html>", True),
        ({"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]}, False),
    ],
)
def test_a_reply_without_an_answer_is_an_error_for_that_row(faulty, body, is_retryable):
    faulty((200, {}, body), ANSWER)
    first, second = OpenAIEngine("any", concurrency=1).generate([ask(), ask()])
    assert (first.finish_reason, first.is_retryable, second.text) == ("error", is_retryable, "Halo")


def test_a_context_too_small_for_the_examples_is_tried_again_later(model):
    (completion,) = OpenAIEngine("tiny").generate([Request(chat=("", "word " * 3000, "Hi"))])
    assert completion.is_retryable


def test_a_key_with_an_invisible_character_is_refused_without_being_quoted(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\u200b")
    with pytest.raises(InputError, match="paste it again") as raised:
        OpenAIEngine("any")
    assert KEY not in str(raised.value)


def rejection(message, status=400):
    return status, {}, {"error": {"message": message}}


def test_a_server_gets_the_arguments_that_it_knows(faulty):
    """The first is Gemini's kind of complaint, the second that of OpenAI's reasoning models."""
    no_seed, other_limit = rejection('Unknown name "seed"'), rejection("Use 'max_completion_tokens' instead")
    received = faulty(no_seed, no_seed, other_limit, ANSWER)
    completions = OpenAIEngine("any", concurrency=1).generate([ask("One"), ask("Two")])
    assert [one.text for one in completions] == ["Halo", "Halo"]
    assert (received[0][1]["max_tokens"], len(received)) == (3, 6)
    assert received[-1][1].keys() == {"model", "messages", "max_completion_tokens", "temperature"}


@pytest.mark.parametrize("status", [400, 403, 422])
def test_a_wrong_model_stops_the_run_whatever_it_is_called(faulty, status):
    received = faulty(rejection("moderation-7b is not a valid model", status))
    with pytest.raises(InputError, match="will not run moderation-7b"):
        OpenAIEngine("moderation-7b", concurrency=1).generate([ask() for _ in range(50)])
    assert len(received) == 2


def test_only_a_filter_is_a_refusal(faulty):
    faulty(ANSWER, rejection("moderation-7b is warming up"), rejection("Your input was flagged", 403))
    _, passing, refused = OpenAIEngine("moderation-7b", concurrency=1).generate([ask(), ask(), ask()])
    assert (passing.is_retryable, passing.error.startswith(REFUSED)) == (True, False)
    assert (refused.is_retryable, refused.error.startswith(REFUSED)) == (False, True)


def test_a_prompt_that_the_server_cut_is_not_scored(faulty):
    """Like Ollama, this one reads no more than its context and says so only in the count."""
    counts = (1500, 2050, 2050)
    faulty(*((200, {}, ANSWER[2] | {"usage": {"prompt_tokens": count}}) for count in counts))
    engine = OpenAIEngine("any", concurrency=1)
    fitting, overlong = engine.generate([Request(chat=("", "tembung " * 700, "Hi")), ask("word " * 3000)])
    assert (fitting.text, overlong.error[:8], overlong.is_retryable) == ("Halo", "too long", False)
    with pytest.raises(InputError, match="cut a prompt of any to 2,050 tokens"):
        engine.generate([Request(chat=("", "tembung " * 1900, "Hi"))])
