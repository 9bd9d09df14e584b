"""The named sets, from a loopback server that has their hosts' layouts."""

import io
import json
import lzma
import random
import re
import tarfile
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lrmt.corpus import download, lines
from lrmt.corpus.catalog import SETS, fetch_corpus
from lrmt.corpus.read import is_available, read_pairs, read_texts, stream
from lrmt.errors import InputError, RunError

CC100 = "/data.statmt.org/cc-100/jv.txt.xz"
AYA = "CohereLabs/aya_collection_language_split"
GITHUB = "/raw.githubusercontent.com"


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        server.asked.append((path, self.headers["Authorization"]))
        if server.faults:
            fault = server.faults.pop(0)
            return self.answer(200, b"a,b", {"Content-Length": 99}) if fault == "cut" else self.answer(fault)
        if tree := re.fullmatch(r"/hub/api/datasets/(.+)/tree/main/?(.*)", path):
            return self.list_folder(*tree.groups(), int(query or 0))
        if re.match("/hub.*flores_plus", path) and self.headers["Authorization"] != "Bearer hf_test":
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if path.startswith("/hub/") and path in server.files:  # the hub sends large files from another host
            return self.answer(302, headers={"Location": f"http://127.0.0.1:{server.cdn_port}/cdn{path}"})
        if (body := server.files.get(path.removeprefix("/cdn"))) is None:
            return self.answer(404)
        if server.has_ranges and (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            part = body[(start := int(span[1])) : int(span[2]) + 1]
            spanned = f"bytes {start}-{start + len(part) - 1}/{len(body)}"
            return self.answer(206, part, {"Content-Range": spanned, "ETag": crc32(body)})
        return self.answer(200, body)

    def list_folder(self, repository, folder, start):
        root = f"/hub/datasets/{repository}/resolve/main/"
        paths = [path.removeprefix(root) for path in self.server.files if path.startswith(root + folder)]
        paths = sorted({path if folder else path.split("/")[0] for path in paths})
        more = {"Link": f'<{self.server.url}{self.path.split("?")[0]}?{start + 2}>; rel="next"'}
        page = json.dumps([{"path": path} for path in paths[start : start + 2]]).encode()
        self.answer(200 if paths else 401, page, more if start + 2 < len(paths) else None)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.server.sent.append(len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    main, cdn = servers = [ThreadingHTTPServer(("127.0.0.1", 0), Host) for _ in range(2)]
    url = f"http://127.0.0.1:{main.server_port}"
    shared = {"files": {}, "asked": [], "sent": [], "faults": [], "has_ranges": True}
    for server in servers:
        vars(server).update(shared, url=url, cdn_port=cdn.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    settings = {"LRMT_CACHE": str(tmp_path / "cache"), "LRMT_MIRROR": url, "HF_ENDPOINT": f"{url}/hub"}
    for key, value in (settings | {"HF_TOKEN": "hf_test", "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(key, value)
    monkeypatch.setattr(download, "NUM_RETRIES", 1)
    monkeypatch.setattr(download, "BLOCK_BYTES", 1 << 15)
    main.hub = lambda repository, path, body: main.files.update(
        {f"/hub/datasets/{repository}/resolve/main/{path}": body}
    )
    yield main
    for server in servers:
        server.shutdown()
        server.server_close()


def jsonl(texts):
    return "\n".join(
        json.dumps({"id": key, "iso_639_3": "x", "text": text}) for key, text in texts.items()
    ).encode()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=5000)
    return file.getvalue()


def noise(count):
    draw = random.Random(0)
    return [draw.randbytes(12).hex() for _ in range(count)]


@pytest.fixture
def flores_plus(host):
    repository = "openlanguagedata/flores_plus"
    host.hub(repository, "devtest/eng_Latn.jsonl", jsonl({2: "two", 10: "ten", 1: "one"}))
    host.hub(repository, "devtest/cmn_Hans.jsonl", jsonl({10: "十", 2: "二"}))
    host.hub(repository, "devtest/cmn_Hant.jsonl", jsonl({10: "拾", 2: "貳"}))
    return host


def test_flores_plus_is_joined_by_id_and_cached(flores_plus):
    assert not is_available("flores-plus:devtest") and not flores_plus.asked
    pairs = read_pairs("flores-plus:devtest", "en", "zho_Hans")
    assert (pairs.sources, pairs.targets, pairs.left_out) == (
        ["two", "ten"],
        ["二", "十"],
        {"with no target": 1},
    )
    assert {token for path, token in flores_plus.asked if path.startswith("/cdn")} == {None}
    flores_plus.asked.clear()
    assert is_available("flores-plus:devtest", ["en", "zh"]) and not is_available("flores-plus", "zh-TW")
    assert read_pairs("flores-plus", "en", "zh") == pairs and not flores_plus.asked
    with pytest.raises(InputError, match="has no Beaye"):
        read_pairs("flores-plus:devtest", "en", "Beaye")


def test_a_gated_set_says_how_to_get_access(flores_plus, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    done = cli("corpus", "fetch", "flores-plus", "--language", "en")
    assert done.returncode == 2 and "hf_other" not in done.stderr
    assert re.search(r"accept its terms at \S+/flores_plus, .* HF_TOKEN", done.stderr)


def test_nllb_seed(host):
    for code, text in [("eng_Latn", "one"), ("fur_Latn", "un")]:
        host.hub("openlanguagedata/oldi_seed", f"seed/{code}.jsonl", jsonl({0: text}))
    assert read_pairs("nllb-seed", "Friulian", "en").sources == ["un"]


def test_flores200(host, cli):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as members:
        for split in ("dev", "devtest"):
            for code in ("eng_Latn", "zsm_Latn", "kas_Deva"):
                member = tarfile.TarInfo(f"./flores200_dataset/{split}/{code}.{split}")
                member.size = len(body := f"{code} {split}\n".encode())
                members.addfile(member, io.BytesIO(body))
    host.files["/dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz"] = archive.getvalue()
    done = cli("corpus", "fetch", "flores200:dev", "--source", "en", "--target", "ms")
    assert "Licence: CC BY-SA 4.0\nCredit: NLLB Team" in done.stdout and "dev/zsm_Latn.dev\n" in done.stdout
    assert read_pairs("flores200:devtest", "Malay", "en").sources == ["zsm_Latn devtest"]
    assert len(host.asked) == 1
    with pytest.raises(InputError, match="it has kas_Deva"):
        read_texts("flores200:dev", "kas")


def test_the_real_files_of_the_github_sets(host, data):
    bhinneka = f"{GITHUB}/joanitolopo/bhinneka-korpus/f484bfe4504eda07af89808538255996ad7abb2b"
    batak = "nusa_kalimat-mt-btk-valid.csv"
    for url, path, name, languages in [
        (f"{GITHUB}/IndoNLP/nusax/75b0be5/datasets/mt/test.csv", "nusax/mt/test.csv", "nusax:test", "en bbc"),
        (
            f"{GITHUB}/IndoNLP/nusa-writes/b337f51/data/{batak}",
            f"nusatranslation/{batak}",
            "nusatranslation:valid",
            "bbc id",
        ),
        (f"{bhinneka}/beaye/day.xlsx", "bhinneka/day.xlsx", "bhinneka", "id Beaye"),
        (f"{bhinneka}/parallel.xlsx", "bhinneka/parallel.xlsx", "bhinneka", "en aoz"),
    ]:
        host.files[url] = (data / path).read_bytes()
        assert read_pairs(name, *languages.split()) == read_pairs(data / path, *languages.split())
    assert {token for _, token in host.asked} == {None}


def test_cc100_downloads_only_what_is_read(host, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4096)
    texts = noise(40_000)
    host.files[CC100] = lzma.compress("\n".join(texts).encode(), preset=0)
    first = next(stream("cc100", "monolingual", "jav"))
    assert first["text"].to_pylist() == texts[: len(first)] and sum(host.sent) < len(host.files[CC100]) / 5
    assert is_available("cc100", "jav") and not is_available("cc100", "sun")
    assert read_texts("cc100", "jav").texts == texts and sum(host.sent) == len(host.files[CC100])
    [path] = fetch_corpus("cc100", ["jv"]).paths
    assert path.read_bytes() == host.files[CC100] and list(path.parent.iterdir()) == [path]


def test_blocks_of_two_versions_are_never_mixed(host, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4096)
    host.files[CC100] = lzma.compress("\n".join(noise(10_000)).encode(), preset=0)
    next(stream("cc100", "monolingual", "jav"))
    host.files[CC100] += b"\0" * 4
    with pytest.raises(RunError, match="has changed"):
        read_texts("cc100", "jav")


def test_faults(host):
    host.files[CC100], host.has_ranges = lzma.compress(b"siji\n\nloro\n"), False
    for faults in (["cut"], [503, 503]):
        host.faults += faults
        with pytest.raises(RunError):
            read_texts("cc100", "jav")
        assert not is_available("cc100")
    host.faults.append(503)
    assert read_texts("cc100", "jav").texts == ["siji", "loro"]


def test_aya_downloads_only_what_is_read(host):
    texts = noise(60_000)
    shard = parquet(id=range(60_000), inputs=texts, targets=texts[::-1], script=["Latn"] * 60_000)
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        host.hub(AYA, f"javanese/{name}.parquet", shard)
    host.hub(
        AYA,
        "achinese/train-00000-of-00001.parquet",
        parquet(inputs=["a", "ا"], targets=["b", "ب"], script=["Latn", "Arab"]),
    )
    host.hub(AYA, "README.md", b"")
    first = next(stream("aya", "instruction", "jav"))
    assert first.to_pylist()[0] == {"instruction": texts[0], "input": "", "output": texts[-1]}
    assert sum(host.sent) < len(shard) / 2
    assert read_texts("aya", "jav").texts == texts[::-1] * 2
    assert read_texts("aya", "ace_Arab", "inputs").texts == ["ا"]
    assert read_texts("aya", "ace").left_out == Counter({"in another script": 1})


def test_alpaca(host):
    shard = parquet(instruction=["a", "b"], input=["nan", "c"], output=["d", "e"])
    host.hub("saillab/alpaca-sundanese-cleaned", "data/train-00000-of-00001.parquet", shard)
    assert next(stream("alpaca", "instruction", "su"))["input"].to_pylist() == ["", "c"]
    assert read_texts("alpaca", "su").texts == ["d", "e"]
    with pytest.raises(InputError, match="has no Beaye"):
        read_texts("alpaca", "Beaye")


def test_opus(host):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        for name, text in [("README", ""), ("QED.en-jv.en", "one\n"), ("QED.en-jv.jv", "siji\n")]:
            members.writestr(name, text)
    host.files["/object.pouta.csc.fi/OPUS-QED/v2.0a/moses/en-jv.txt.zip"] = archive.getvalue()
    assert read_pairs("opus:qed:v2.0a", "jav", "eng").sources == ["siji"]
    with pytest.raises(InputError, match=r"choose from .*opus:Tatoeba"):
        read_pairs("opus", "jav", "eng")


def test_a_web_address(host):
    host.files["/a.csv"] = b"ind,jav\nsatu,siji\n"
    assert read_pairs(f"{host.url}/a.csv?key=secret", "ind", "jav").targets == ["siji"]
    with pytest.raises(InputError, match=r"b\.csv was not found"):
        read_pairs(f"{host.url}/b.csv?key=secret", "ind", "jav")


@pytest.mark.parametrize(
    ("name", "message"),
    [("nusax:dev", "no split 'dev'"), ("cc100", "monolingual data"), ("nusatranslation", "has no English")],
)
def test_a_wrong_name_is_refused_before_any_download(host, name, message):
    with pytest.raises(InputError, match=message):
        read_pairs(name, "eng", "jav")
    assert not host.asked


def test_the_list_shows_every_licence_and_credit(cli):
    listed = cli("corpus", "fetch").stdout
    assert all(kind.licence in listed and kind.credit in listed for kind in SETS.values())
