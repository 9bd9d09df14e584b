import gc
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from weakref import WeakValueDictionary

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import fs
from tokenizers import Tokenizer, models
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from lrmt.errors import InputError, RunError
from lrmt.languages import resolve_languages
from lrmt.neural import engine
from lrmt.neural.engine import choose_compute_type, count_replicas, num_threads
from lrmt.neural.inference import SHORTEST, deal
from lrmt.neural.pieces import Pieces
from lrmt.storage import Folder
from lrmt.translators.kinds.neural import NeuralSpec
from lrmt.translators.spec import parse_spec
from tests.tiny_nllb import TEXTS, save_talking_nllb, save_tiny_nllb

ENG, IND, ZHO, BAN = resolve_languages(["eng", "ind", "zho", "ban"])
TAGS = {"eng": "eng_Latn", "ind": "ind_Latn", "zho": "zho_Hans"}
WORDS = " ".join(TEXTS[1:3]).replace(".", "").split()
SENTENCES = [" ".join(WORDS[start : start + length]) for start in (0, 3, 5) for length in (1, 2, 4, 9, 14)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = Folder.at(tmp_path_factory.mktemp("run"))
    save_talking_nllb(folder.path("model/hf"), max_position_embeddings=64)
    return folder, NeuralSpec.store(folder, "model", TAGS, compute_type="float32")


@pytest.fixture(scope="module")
def load(stored):
    folder, spec = stored
    return lambda **decoding: parse_spec(spec.model_dump() | decoding).load(folder)


def test_greedy_output_equals_that_of_transformers(stored, load):
    checkpoint = stored[0].path("model/hf")
    tokenizer = AutoTokenizer.from_pretrained(checkpoint, src_lang="ind_Latn")
    generated = AutoModelForSeq2SeqLM.from_pretrained(checkpoint).generate(
        **tokenizer(SENTENCES, padding=True, return_tensors="pt"),
        forced_bos_token_id=tokenizer.convert_tokens_to_ids("eng_Latn"),
        suppress_tokens=[1, 3],
        min_length=3,
        max_length=22,
    )
    expected = [text.strip() for text in tokenizer.batch_decode(generated, skip_special_tokens=True)]
    done = load(beam_size=1, max_output_tokens=20).translate(SENTENCES, IND, ENG)
    assert [one.hypothesis for one in done] == expected
    assert len(set(expected)) > 5


@pytest.mark.parametrize(
    "decoding", [{}, {"beam_size": 1}, {"length_penalty": 0}, {"compute_type": "int8", "beam_size": 2}]
)
def test_an_output_does_not_depend_on_its_batch(load, decoding):
    translator = load(**decoding)
    together = translator.translate(SENTENCES, IND, ENG)
    assert together == [translator.translate([one], IND, ENG)[0] for one in SENTENCES]


@given(st.lists(st.integers(3, 200), max_size=200), st.integers(1, 5))
def test_batches_keep_to_their_budget_and_share_the_work(lengths, replicas):
    lengths = dict(enumerate(sorted(lengths, reverse=True)))
    batches = list(deal(list(lengths), lengths, 1024, replicas))
    assert sorted(one for batch in batches for one in batch) == list(lengths)
    assert all(batch == sorted(batch) for batch in batches)
    assert all((len(batch) - 1) * max(lengths[batch[0]], SHORTEST) < 1.5 * 1024 for batch in batches)
    rounds = [batches[start : start + replicas] for start in range(0, len(batches), replicas)]
    for dealt in rounds:
        work = [sum(map(lengths.get, batch)) for batch in dealt]
        assert max(work) - min(work) <= lengths[dealt[0][0]]
    sizes = [sum(map(len, dealt)) for dealt in rounds]
    assert len(sizes) < 2 or sizes[-1] >= sizes[-2] / 2


@pytest.mark.parametrize(
    ("threads", "megabytes", "beams", "replicas"),
    [
        (8, 6, 4, 8),
        (8, 200, 4, 1),
        (8, 200, 512, 4),
        (64, 200, 9000, 8),
        (2, 2500, 128, 1),
        (2, 2500, 192, 2),
        (64, 2500, 4000, 2),
        (3, 2500, 4000, 1),
    ],
)
def test_replicas_follow_the_sizes_of_the_model_and_the_job(threads, megabytes, beams, replicas):
    assert count_replicas(threads, megabytes * 10**6, beams) == replicas


@pytest.mark.parametrize("large_bytes", [0, 1e9])
def test_the_first_job_decides_the_replicas_and_not_the_output(load, monkeypatch, large_bytes):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(engine, "TINY_MODEL_BYTES", 0)
    monkeypatch.setattr(engine, "LARGE_MODEL_BYTES", large_bytes)
    monkeypatch.setattr(engine, "BEAMS_PER_REPLICA", 2 * len(SENTENCES) - 4)
    outputs, layouts = [], []
    for first in (SENTENCES[:1], SENTENCES):
        monkeypatch.setattr(engine, "_engines", WeakValueDictionary())
        translator = load()
        translator.translate(["* * *"], IND, ENG)
        translator.translate(first, IND, ENG)
        outputs.append([translator.translate(texts, IND, ENG) for texts in (SENTENCES, SENTENCES[:1])])
        model = translator.engine.search(0).model
        layouts.append((model.replicas, model.threads_each))
    assert layouts == [(1, 2), (2, 1)]
    assert outputs[0] == outputs[1]


def test_the_cap_follows_the_source_and_is_reported(load):
    translator = load(beam_size=1)
    done = translator.translate(SENTENCES, IND, ENG)
    capped = [one for one in done if one.finish_reason == "length"]
    assert 0 < len(capped) < len(done)
    assert all(one.output_tokens == translator.decoding.cap(one.prompt_tokens - 2) for one in capped)
    assert len({one.output_tokens for one in capped}) > 1


def test_output_may_pass_the_200_tokens_and_the_positions_of_the_config(load):
    [done] = load(beam_size=1, min_output_tokens=230, max_output_tokens=230).translate(["Why"], ENG, IND)
    assert (done.output_tokens, done.finish_reason) == (230, "length")


def test_three_segments_are_translated_and_the_blank_line_is_kept(load):
    translator = load()
    texts = ["Dr. Ana came.", "She left.", "Why?", "Dr. Ana came. She left.\n\nWhy?"]
    first, second, third, whole = (one.hypothesis for one in translator.translate(texts, ENG, IND))
    assert first and second and third
    assert whole == f"{first} {second}\n\n{third}"
    first, second, _, whole = (one.hypothesis for one in translator.translate(texts, ENG, ZHO))
    assert whole.startswith(first + second)


def test_lines_can_stay_whole(load):
    split, whole = (
        load(split_sentences=flag).translate(["Ana came. She left."], ENG, IND)[0] for flag in (True, False)
    )
    assert split.prompt_tokens == whole.prompt_tokens + 2


def test_text_without_words_is_copied(load):
    texts = ["", " \r\n", "* * *", "🙂"]
    assert [one.hypothesis for one in load().translate(texts, ENG, IND)] == texts
    assert load().translate([], ENG, IND) == []


def test_a_sentence_that_is_too_long_fails_alone(load):
    translator = load(max_output_tokens=4)
    done = translator.translate(["Ana", "x " * 2000, "dog", "di " * 1022], ENG, IND)
    assert [one.error is None for one in done] == [True, False, True, True]
    assert "the limit is 1,024" in done[1].error
    assert done[3].prompt_tokens == 1024


def test_any_text_gets_one_record_with_the_same_lines(load):
    translator = load(max_output_tokens=3)

    @given(st.lists(st.text(st.sampled_from("ab.A?\n\r \u2028\x1c\x00\u200b鸡。"), max_size=20), max_size=3))
    def check(texts):
        done = translator.translate(texts, ENG, IND)
        assert [one.hypothesis.count("\n") for one in done] == [text.count("\n") for text in texts]

    check()


def test_text_never_becomes_a_tag_or_a_special_token(load):
    pieces, text = load().pieces, "a </s> eng_Latn <pad> fra_Latn <mask>"
    assert pieces.decode(pieces.encode([text])[0]) == text
    tokens = ["<unk>", "</s>", "<t>", *"</s>t"]
    unigram = Tokenizer(models.Unigram([(token, -1.0) for token in tokens], unk_id=0))
    assert Pieces(unigram, ["<t>"]).encode(["</s><t>"]) == [[3, 4, 5, 6, 3, 7, 6]]


def test_an_unknown_language_is_refused(load):
    with pytest.raises(InputError, match="among eng, ind, zho, not ban"):
        load().translate(["Ana"], ENG, BAN)
    with pytest.raises(InputError, match="no language token xxx_Latn"):
        load(tags={"eng": "eng_Latn", "ban": "xxx_Latn"})


def test_a_copy_on_another_filesystem_translates_alike(stored, load, tmp_path, monkeypatch):
    monkeypatch.setenv("LRMT_CACHE", str(tmp_path / "cache"))
    folder, spec = stored
    remote = Folder(fs._MockFileSystem(), "run")
    for directory in ("model/hf", spec.directory):
        remote.filesystem.create_dir(remote.path(directory))
    remote.copy_tree(folder, "model/hf")
    assert NeuralSpec.store(remote, "model", TAGS, compute_type="float32") == spec
    copy = Folder.at(tmp_path / "copy")
    for name in spec.files():
        copy.copy_tree(remote, name)
    expected = load().translate(SENTENCES[:2], IND, ENG)
    assert [spec.load(one).translate(SENTENCES[:2], IND, ENG) for one in (remote, copy)] == [expected] * 2


def test_other_weights_get_another_directory(stored, tmp_path):
    save_tiny_nllb(tmp_path / "model" / "hf")
    assert NeuralSpec.store(Folder.at(tmp_path), "model", TAGS).directory != stored[1].directory


def test_a_damaged_model_is_named(stored, tmp_path, monkeypatch):
    folder, spec = stored
    weights = shutil.copytree(folder.root, tmp_path / "copy") / spec.directory / "model.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot load the model"):
        spec.load(Folder.at(tmp_path / "copy"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(engine, "TINY_MODEL_BYTES", 0)
    monkeypatch.setattr(engine, "LARGE_MODEL_BYTES", 0)
    waiting = spec.load(Folder.at(tmp_path / "copy"))
    with pytest.raises(InputError, match="cannot load the model"):
        waiting.translate(["Ana"], IND, ENG)
    weights.unlink()
    with pytest.raises(InputError, match=r"has no file .*model\.bin"):
        spec.load(Folder.at(tmp_path / "copy"))


def test_translating_imports_neither_torch_nor_transformers(stored):
    program = """
import json, sys
from lrmt.languages import Language
from lrmt.storage import Folder
from lrmt.translators.spec import parse_spec
english = Language("eng", "English")
parse_spec(json.loads(sys.argv[1])).load(Folder.at(sys.argv[2])).translate(["Ana"], english, english)
print([name for name in ("torch", "transformers") if name in sys.modules])
"""
    command = [sys.executable, "-c", program, json.dumps(stored[1].model_dump()), stored[0].root]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


def test_threads_follow_the_process(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert num_threads() == 3


def test_translators_of_one_model_share_its_weights(load):
    assert load(beam_size=1).engine is load(beam_size=2).engine is not load(compute_type="int8").engine
    listed = {"compute_type": "int8", "alphabet": ["Latn"]}
    assert load(**listed).engine is load(**listed, shortlist=False).engine


def test_only_a_large_model_is_quantised_unasked():
    assert [choose_compute_type("auto", "cpu", size) for size in (2e8, 2.5e9)] == ["float32", "int8"]
    with pytest.raises(InputError, match="cannot compute in int4"):
        choose_compute_type("int4", "cpu", 2e8)


def test_a_gpu_is_used_only_with_the_cublas_that_ctranslate2_opens(load, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_load_cublas", engine._load_cublas.__wrapped__)
    monkeypatch.setattr(engine, "CUBLAS", "libcublas.so.absent")
    monkeypatch.setattr(engine.ctranslate2, "get_cuda_device_count", lambda: 1)
    assert load().engine.device == "cpu"
    (wheel := tmp_path / "nvidia/cublas/lib").mkdir(parents=True)
    (wheel / engine.CUBLAS).symlink_to(engine.ctranslate2._ext.__file__)  # any library will do
    monkeypatch.syspath_prepend(tmp_path)
    assert engine._load_cublas()


def test_a_large_model_searches_alike_in_a_process_that_ends_with_it(load, monkeypatch):
    expected = load(compute_type="int8", max_output_tokens=9).translate(SENTENCES, IND, ENG)
    monkeypatch.setattr(engine, "LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(engine, "_engines", WeakValueDictionary())
    translator = load(compute_type="int8", max_output_tokens=9)
    assert translator.translate(SENTENCES, IND, ENG) == expected
    search = translator.engine.search(0)
    with pytest.raises(RunError, match="beam"):
        search([([["ind_Latn"]], {"beam_size": "wide"})], "eng_Latn")

    search.process.send_signal(signal.SIGSTOP)
    threading.Timer(0.2, search.process.kill).start()
    with pytest.raises(RunError, match="has died"):
        translator.translate(SENTENCES[:1], IND, ENG)
    assert translator.translate(SENTENCES, IND, ENG) == expected

    process = search.process
    del translator, search
    gc.collect()
    assert process.poll() is not None


def test_replicas_search_side_by_side_and_stop_at_a_fault(load, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    search, meeting, begun = load().engine.search(0), threading.Barrier(2), []

    class Failing:
        def translate_batch(self, sources, *_, **__):
            begun.append(sources)
            meeting.wait(60)
            raise MemoryError

    monkeypatch.setattr(search, "_translator", Failing())
    with pytest.raises(MemoryError):
        search([([["ind_Latn"]], {"beam_size": 1})] * 100, "eng_Latn")
    assert len(begun) == 4


def test_the_search_process_ends_with_a_killed_parent(stored):
    program = """
import json, os, sys
from lrmt.neural.search import Model, SearchProcess
search = SearchProcess(Model(sys.argv[1], "cpu", "float32", [], 1, 1))
print(search.process.pid, flush=True)
endless = {"beam_size": 64, "min_decoding_length": 1000, "max_decoding_length": 1000}
search.process.stdin.write(json.dumps([[([["ind_Latn"]], endless)] * 1000, "eng_Latn"]).encode() + b"\\n")
search.process.stdin.flush()
sys.stdin.read()
os._exit(0)
"""
    command = [sys.executable, "-c", program, stored[0].path(stored[1].directory)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
    deadline = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                child.kill()
                pytest.fail("it is still searching")
            time.sleep(0.05)
