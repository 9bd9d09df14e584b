import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest

from lrmt.corpus.read import read_pairs
from lrmt.errors import InputError
from lrmt.runs.folder import BEST, Run
from lrmt.storage import Folder
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.spec import parse_spec
from lrmt.workbench.synthesis import synthesize_corpus

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "a-key-made-up-for-this-test"
TEXTS = [f"Ukara kaping {number}." for number in range(12)]


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join([*TEXTS, TEXTS[0]]))
    return tmp_path / "in.txt"


@pytest.fixture
def server(monkeypatch):
    """An API that shouts its sentence back, after calling `fault` with it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = request["messages"][-1]["content"].rpartition(": ")[2]
            api.asked.append(text)
            status, reason = api.fault(text) or (200, "stop")
            choice = {
                "index": 0,
                "message": {"role": "assistant", "content": text.upper()},
                "finish_reason": reason,
            }
            body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}})
            self.send_response(status)
            for name, value in (("Content-Type", "application/json"), ("Retry-After-Ms", "1")):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as api:
        api.asked, api.fault, api.url = [], lambda text: None, f"http://127.0.0.1:{api.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        threading.Thread(target=api.serve_forever, args=(0.02,), daemon=True).start()
        yield api
        api.shutdown()


def command(corpus, out, server, *more):
    languages = ["--language", "Javanese", "--into", "eng"]
    return [
        "corpus",
        "synthesize",
        corpus,
        *languages,
        "--out",
        out,
        "--model",
        "m",
        "--base-url",
        server.url,
        *more,
    ]


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv", "xlsx"])
def test_reads_as_pairs_with_each_reference_language(cli, corpus, server, tmp_path, ending):
    out = tmp_path / f"out.{ending}"
    totals = json.loads(cli(*command(corpus, out, server, "--into", "id", "--json")).stdout)["languages"]
    assert [(row["translated"], row["prompt_tokens"], row["output_tokens"]) for row in totals] == [
        (12, 120, 36)
    ] * 2
    for reference in ("English", "ind"):
        pairs = read_pairs(out, reference, "jav")
        assert pairs.targets == [*TEXTS, TEXTS[0]]
        assert pairs.sources == [text.upper() for text in pairs.targets]
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_failed_and_cut_rows_make_no_pairs_and_only_passing_faults_are_retried(cli, corpus, server, tmp_path):
    out = tmp_path / "out.parquet"
    server.fault = {TEXTS[1]: (503, "stop"), TEXTS[2]: (200, "length")}.get
    first = cli(*command(corpus, out, server))
    assert first.returncode == 1 and "tries again" in first.stderr
    assert read_pairs(out, "jav", "eng").left_out == {"with no target": 2}
    note = json.loads(pq.read_table(out)["provenance"][2].as_py())
    assert (note["corpus"], note["row"], note["original"]) == (str(corpus), 3, "jav")
    english = note["translations"]["eng"]
    assert (english["model"], english["finish_reason"], english["raw_output"]) == (
        "m",
        "length",
        TEXTS[2].upper(),
    )

    server.asked, server.fault = [], lambda text: None
    assert cli(*command(corpus, out, server, "--concurrency", 2)).returncode == 0
    assert (server.asked, len(read_pairs(out, "jav", "eng"))) == ([TEXTS[1]], 12)
    cli(*command(corpus, out, server, "--temperature", 0.5))
    assert len(server.asked) == 1 + len(TEXTS)


def test_resumes_after_a_kill(cli, corpus, server, tmp_path):
    words = command(corpus, tmp_path / "out.csv", server, "--batch-size", "4", "--concurrency", "1")
    process = subprocess.Popen([sys.executable, "-m", "lrmt", *map(os.fspath, words)])
    server.fault = lambda text: process.kill() if text == TEXTS[9] else None
    assert process.wait(timeout=120) == -9 and not (tmp_path / "out.csv").exists()
    server.asked, server.fault = [], lambda text: None
    assert cli(*words).returncode == 0
    assert server.asked == TEXTS[8:]
    assert len(read_pairs(tmp_path / "out.csv", "jav", "eng")) == 13


def test_an_output_that_someone_edited_is_not_replaced(cli, corpus, tmp_path):
    (tmp_path / "copy.yaml").write_text("kind: copy")
    out = tmp_path / "out.csv"
    synthesize_corpus(corpus, out, "jav", "eng", tmp_path / "copy.yaml")
    assert synthesize_corpus(corpus, out, "jav", "eng", tmp_path / "copy.yaml").languages[0].reused == 12
    out.write_text(out.read_text().replace("kaping 3", "corrected"))
    with pytest.raises(InputError, match="exists"):
        synthesize_corpus(corpus, out, "jav", "eng", tmp_path / "copy.yaml")
    assert "corrected" in out.read_text()


def test_a_runs_winner_translates_its_directions_only(corpus, tmp_path):
    with Run.write(tmp_path / "run", "sweep") as run:
        run.start("sweep", {}, {})
        run.folder.write_json(BEST, {"directions": {"jav-ind": {"spec": {"kind": "copy"}}}})
    assert (
        synthesize_corpus(corpus, tmp_path / "a.csv", "jv", "id", tmp_path / "run").languages[0].translated
        == 12
    )
    with pytest.raises(InputError, match="no translator for jav-eng"):
        synthesize_corpus(corpus, tmp_path / "b.csv", "jav", ["ind", "eng"], tmp_path / "run")


def test_a_real_model(cli, tmp_path):
    (tmp_path / "in.txt").write_text("Bonjour.\n")
    options = ["--language", "French", "--into", "English", "--model", MODEL, "--max-tokens", 6]
    cli("corpus", "synthesize", tmp_path / "in.txt", *options, "--out", tmp_path / "out.parquet")
    (row,) = pq.read_table(tmp_path / "out.parquet").to_pylist()
    note = json.loads(row["provenance"])["translations"]["eng"]
    assert (note["model"], len(note["revision"])) == (MODEL, 40)
    assert 0 < note["output_tokens"] <= 6 < note["prompt_tokens"]
    assert row["eng"] or note["raw_output"]


def test_two_replicas_on_two_cpus_finish(embedded_ray, corpus, tmp_path):
    copy = CopySpec(), Folder.at(tmp_path)
    synthesize_corpus(corpus, tmp_path / "out.csv", "jav", ["eng", "Beaye"], copy, replicas=2, batch_size=5)
    pairs = read_pairs(tmp_path / "out.csv", "Beaye", "eng")
    assert pairs.sources == pairs.targets == [*TEXTS, TEXTS[0]]


def test_bad_input_in_a_replica_is_still_bad_input(embedded_ray, corpus, tmp_path):
    spec = parse_spec({"kind": "prompted", "model": MODEL, "demonstrations": "absent.parquet"})
    with pytest.raises(InputError, match=r"^\S+ has no file absent.parquet$"):
        synthesize_corpus(corpus, tmp_path / "out.csv", "jav", "eng", (spec, Folder.at(tmp_path)), replicas=1)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--into", "jv"], "other than Javanese"),
        (["--translator", "run"], "either --translator"),
        (["--engine", "vllm"], "--engine openai"),
        (["--replicas", "2"], "--concurrency"),
        (["--out", "out.txt"], "will hold a table"),
    ],
)
def test_bad_input(cli, corpus, server, tmp_path, more, message):
    done = cli(*command(corpus, tmp_path / "out.csv", server, *more))
    assert (done.returncode, server.asked) == (2, [])
    assert message in done.stderr
