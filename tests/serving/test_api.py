"""The routes over real translators and the real batcher, without Ray."""

import json
import logging
import re
from html import escape

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from lrmt.languages import resolve_language
from lrmt.runs.records import Translation
from lrmt.serving.access import KEY_VARIABLE, Access, RateLimit, key_digests
from lrmt.serving.api import create_app
from lrmt.serving.batcher import Batcher
from lrmt.serving.catalog import read_catalog
from lrmt.serving.directory import code_of
from lrmt.serving.markup import Markup
from lrmt.serving.replica import Translators
from lrmt.serving.service import Service
from lrmt.serving.settings import Settings
from lrmt.serving.text import PlainText
from lrmt.translators.kinds.copy import CopySpec
from tests.serving.runs import sample

KEY = "kunci-rahasia-0123456789"
PAIR = {"source": "id", "target": "jv"}


class InProcess:
    def __init__(self, offers):
        self.translate = Batcher(Translators(offers).translate, 32, None).submit


def client_of(run, address="192.0.2.1", **settings):
    offers, settings = read_catalog([run]), Settings(runs=[str(run)], **settings)
    app = create_app(Service(offers, InProcess(offers)), Access(settings, key_digests()), settings)
    return TestClient(app, "http://127.0.0.1:5000", client=(address, 1))


@pytest.fixture(scope="module")
def client(phrase_run):
    return client_of(phrase_run)


def test_json_forms_and_the_query_string_give_the_same(client):
    fields = {"q": "Dokter belum datang.", **PAIR}
    replies = [
        client.post("/translate", json=fields | {"format": None, "api_key": "any", "secret": 1}),
        client.post("/translate", data=fields | {"format": "", "api_key": ""}),
        client.post("/translate", files={name: (None, value) for name, value in fields.items()}),
        client.post("/translate", params=fields),
        client.post("/translate", json=fields | {"source": "Indonesian", "target": "jav_Latn"}),
    ]
    (answer,) = {reply.text for reply in replies}
    assert re.fullmatch(r'\{"translatedText":"Dokter\w* durung teka\."\}', answer)


def test_a_list_with_auto_and_alternatives_has_libretranslates_shape(client):
    texts = ["Saya tidak tahu di mana rumahnya.", "", "Dokter belum datang."]
    fields = {"source": "auto", "target": "jv", "alternatives": 3}
    several = client.post("/translate", json=fields | {"q": texts}).json()
    assert [bool(text) for text in several["translatedText"]] == [True, False, True]
    assert [one["language"] for one in several["detectedLanguage"]] == ["id"] * 3
    assert several["alternatives"] == [[], [], []]
    one = client.post("/translate", data=fields | {"q": texts[0]}).json()
    assert (one["translatedText"], one["alternatives"]) == (several["translatedText"][0], [])
    assert 50 < one["detectedLanguage"]["confidence"] <= 100
    assert client.post("/translate", data=fields | {"q": texts}).json() == several


def test_detection_tells_two_close_languages_apart_on_unseen_text(client):
    pairs = sample("train", "ind", "jav")
    for code, texts in (("id", pairs.sources[:40]), ("jv", pairs.targets[:40])):
        found = [client.post("/detect", json={"q": text}).json()[0]["language"] for text in texts]
        assert found.count(code) >= 34
    assert client.post("/detect", json={"q": "123"}).json()[0]["confidence"] == 0


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (PAIR, 400, "Invalid request: missing q parameter"),
        ({"q": "a", "source": "id"}, 400, "Invalid request: missing target parameter"),
        (PAIR | {"q": [1]}, 400, "Invalid request: wrong q parameter"),
        (PAIR | {"q": "a", "format": "pdf"}, 400, "pdf format is not supported"),
        (PAIR | {"q": "a", "source": "??"}, 400, "?? is not supported"),
        (PAIR | {"q": ["a" * 5001] * 2}, 400, "Invalid request: request (10002) exceeds text limit (10000)"),
        (PAIR | {"q": [""] * 1001}, 400, "Invalid request: request (1001) exceeds text limit (1000)"),
        (PAIR | {"q": "a" * 200_000}, 413, "Invalid request: the body exceeds 185536 bytes"),
        (PAIR | {"q": "\ud800"}, 400, "Invalid request: the body is not valid JSON or form data in UTF-8"),
        ([], 400, "Invalid request: the body is not valid JSON or form data in UTF-8"),
    ],
)
def test_errors_have_libretranslates_shape(client, body, status, message):
    unsized = iter([json.dumps(body).encode()])
    reply = client.post("/translate", content=unsized, headers={"Content-Type": "application/json"})
    assert (reply.status_code, reply.json()) == (status, {"error": message})


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("zho", "zh-Hans"),
        ("zh-TW", "zh-Hant"),
        ("ind", "id"),
        ("bbc", "bbc"),
        ("ace_Arab", "ace-Arab"),
        ("Beaye", "beaye"),
    ],
)
def test_language_codes_are_libretranslates(language, code):
    assert code_of(resolve_language(language)) == code


def test_a_failure_reaches_neither_the_log_nor_the_rest_of_its_batch(copy_run, monkeypatch, caplog):
    def translate(self, texts, source, target):
        if poison := [text for text in texts if "racun" in text]:
            raise ValueError(poison)
        faults = {"sibuk": Translation.failed("429", True), "kosong": Translation("")}
        cut = Translation("potong", finish_reason="length")
        return [faults.get(text) or (cut if len(text) > 60 else Translation(text.upper())) for text in texts]

    monkeypatch.setattr(CopySpec, "translate", translate)
    monkeypatch.setattr("lrmt.serving.privacy.log", logging.getLogger("test"))  # lrmt's may not propagate
    translations = Translators(read_catalog([copy_run])).translate("ind-jav", ["a", "racun", "b"])
    assert [(one.hypothesis, bool(one.error)) for one in translations] == [
        ("A", False),
        ("", True),
        ("B", False),
    ]

    client = client_of(copy_run)
    replies = {q: client.post("/translate", json=PAIR | {"q": q}) for q in ("racun " * 2, "sibuk")}
    assert [reply.status_code for reply in replies.values()] == [500, 503]
    paragraph = " ".join(["Ini sebuah kalimat."] * 5)
    assert client.post("/translate", json=PAIR | {"q": paragraph}).json() == {
        "translatedText": paragraph.upper()
    }
    assert client.post("/translate", json=PAIR | {"q": ["kosong", "a" * 61, "b"]}).json()["warnings"] == [
        "1 of 3 lines cut short at the model's limit",
        "1 of 3 lines left empty by the model",
    ]
    monkeypatch.setattr(PlainText, "translated", lambda self, translations: translations["?"])
    assert client.post("/translate", json=PAIR | {"q": "a"}).json() == {"error": "Internal server error"}
    assert "failed with ValueError" in caplog.text
    assert "failed with KeyError" in caplog.text
    assert "racun" not in caplog.text


def test_web_sites_may_call_only_a_server_with_keys_or_limits(client, copy_run):
    def allowed(client, origin):
        preflight = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        replies = [
            client.options(
                "/translate", headers=preflight | {"Access-Control-Request-Headers": "content-type"}
            ),
            client.post("/translate", data=PAIR | {"q": "a"}, headers={"Origin": origin}),
        ]
        return {(reply.status_code, reply.headers.get("access-control-allow-origin")) for reply in replies}

    for origin in ("http://localhost:3000", "http://127.0.0.1:5000", "moz-extension://abc"):
        assert allowed(client, origin) == {(200, "*")}
    for origin in ("https://example.org", "null", "http://localhost.example.org", "http://["):
        assert allowed(client, origin) == {(403, None)}
    assert allowed(client_of(copy_run, public=True), "https://example.org") == {(200, "*")}


@pytest.mark.parametrize(
    "headers", [{"Host": "translate.example.org"}, {"X-Forwarded-For": "192.0.2.7"}, {"Forwarded": "for=_a"}]
)
def test_a_proxy_or_a_tunnel_reaches_only_a_server_with_keys_or_limits(client, copy_run, headers):
    for server, status in ((client, 403), (client_of(copy_run, public=True), 200)):
        assert server.post("/translate", data=PAIR | {"q": "a"}, headers=headers).status_code == status
        assert server.get("/models", headers=headers).status_code == status


def test_the_public_is_held_to_rate_limits_and_a_key_is_not(copy_run, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY[::-1]}, {KEY}")
    client = client_of(copy_run, "2001:db8::1", public=True, requests_per_minute=1)

    def ask(address, **fields):
        return TestClient(client.app, client=(address, 1)).post("/translate", json=PAIR | {"q": "a"} | fields)

    addresses = ("2001:db8::1", "2001:db8::2", "2001:db8:1::1", "192.0.2.1", "::ffff:192.0.2.1")
    assert [ask(address).status_code for address in addresses] == [200, 429, 200, 200, 429]
    assert ask("192.0.2.1").json() == {"error": "Slowdown: 1 requests per 1 minute"}
    assert ask("192.0.2.1", api_key=KEY).status_code == 200
    client = client_of(copy_run, public=True, characters_per_minute=10_000)
    assert [ask("192.0.2.1", q="a" * 10_000).status_code for _ in range(2)] == [200, 429]


def test_an_allowance_fills_steadily():
    now = [0.0]
    limit = RateLimit(60, "requests", lambda: now[0])
    limit.spend("a", 60)
    with pytest.raises(HTTPException) as refusal:
        limit.spend("a", 10)
    assert refusal.value.headers == {"Retry-After": "10"}
    now[0] = 10
    limit.spend("a", 10)


@pytest.mark.parametrize(
    ("words", "key", "message"),
    [
        (["--host=192.0.2.1"], "", "other machines can reach 192.0.2.1: set LRMT_API_KEY"),
        (["--host="], "", "other machines can reach every address"),
        ([], "short", "needs at least 16 characters"),
        (["--set=batchsize=2"], "", "did you mean 'batch_size'"),
        (["--port=0", "nowhere"], "", "is not a run folder"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(cli, copy_run, monkeypatch, words, key, message):
    monkeypatch.setenv(KEY_VARIABLE, key)
    result = cli("serve", copy_run, *words)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def shouted(document, **known):
    return document.translated(
        {line: known.get(line.replace(" ", "_"), line.upper()) for line in document.lines()}
    )


def test_paragraphs_and_blank_lines_are_kept():
    document = PlainText("  Dr. Ana came. She left.\r\n\r\n\n- 12 -\n\tWhy? \n")
    assert document.lines() == ["Dr. Ana came. She left.", "Why?"]
    assert shouted(document) == "  DR. ANA CAME. SHE LEFT.\r\n\r\n\n- 12 -\n\tWHY? \n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<P class='a>b'>one\n two</P>\n<br/>three", "<P class='a>b'>ONE TWO</P>\n<br/>THREE"),
        (
            "<!doctype html><!-- note --><title>a &amp; b</title>",
            "<!doctype html><!-- note --><title>A &amp; B</title>",
        ),
        (
            "<script>if (a<b) x</script><pre>ls\n  -l</pre>go",
            "<script>if (a<b) x</script><pre>ls\n  -l</pre>GO",
        ),
        ("<div translate=no><div>a</div>b</div>c", "<div translate=no><div>a</div>b</div>C"),
        ('the <a href="x">red</a> car', 'mobil <a href="x">merah</a> itu'),
        ("the<b> <i>red</i> </b>car", "mobil <b><i>merah</i></b> itu"),
        ("the <b>blue</b> car", "THE <b>BLUE</b> CAR"),
        ("run <code>ls</code> now", "jalankan <code>ls</code> sekarang"),
        ("<p>evil</p>", "<p>&lt;img src=x&gt;</p>"),
    ],
)
def test_markup_is_kept_and_sentences_are_translated_whole(source, expected):
    known = {
        "the_red_car": "mobil merah itu",
        "red": "Merah",
        "the_blue_car": "mobil biru",
        "evil": "<img src=x>",
    }
    assert shouted(Markup(source), **known, run_ls_now="jalankan ls sekarang") == expected


TAGS = ["<b>", "</b>", "<p>", "</p>", "<br>", "<code>", "</code>", "<!-- c -->", '<a href="?a&b">', "</a>"]


@given(
    st.lists(st.sampled_from([*TAGS, "ab", "c d", " ", "\n", escape("<&>"), "é"]), max_size=12).map("".join)
)
def test_copying_keeps_every_tag_and_word(source):
    document = Markup(source)
    copied = document.translated({line: line for line in document.lines()})
    assert "".join(copied.split()) == "".join(source.split())


@given(st.text())
def test_copying_keeps_any_plain_text(text):
    document = PlainText(text)
    assert document.translated({line: line for line in document.lines()}) == text
