import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import httpx
import huggingface_hub
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from lrmt.errors import InputError
from lrmt.languages import resolve_languages
from lrmt.neural.batch import Batch
from lrmt.neural.examples import Row
from lrmt.neural.nllb import NllbSettings, prepare
from lrmt.neural.nllb_memory import WORKING_BYTES, check_memory, training_bytes
from lrmt.neural.nllb_source import Source
from lrmt.storage import Folder
from lrmt.translators.kinds.neural import NeuralSpec
from tests.tiny_nllb import save_tiny_nllb

IND, BBC, NIJ = LANGUAGES = resolve_languages(["ind", "bbc", "nij"])
ROWS = [
    Row("ind", "bbc", "Saya makan", "Au “man鸡gan”"),
    Row("ind", "nij", "Saya makan", "Aku “kuman"),
    Row("bbc", "ind", "Au minum", "dia minum air"),
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_nllb(tmp_path_factory.mktemp("nllb"), init_std=0.1)


def learner_of(model, rows=ROWS, languages=LANGUAGES, **settings):
    return prepare(rows, languages, NllbSettings(model=str(model), dropout=0, **settings))


def train(learner, steps):
    torch.manual_seed(0)
    network, batch = learner.build().eval(), Batch.of(learner.encode(ROWS, None))
    optimizer = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        network(batch)[0].backward()
        optimizer.step()
    return network, batch


@pytest.fixture(scope="module")
def taught(base, tmp_path_factory):
    run, learner = tmp_path_factory.mktemp("run"), learner_of(base)
    learner.save(train(learner, 80)[0], run / "model" / "hf")
    return learner, run / "model" / "hf"


def with_tags_outside_the_model(base, copy):
    """As later releases of transformers save NLLB's tokenizer."""
    stored = json.loads((shutil.copytree(base, copy) / "tokenizer.json").read_bytes())
    for token in stored["added_tokens"][4:]:
        del stored["model"]["vocab"][token["content"]]
    (copy / "tokenizer.json").write_text(json.dumps(stored))
    return copy


def test_new_languages_keep_their_ids_in_a_new_process_with_plain_transformers(base, taught):
    program = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1], src_lang="nij_Latn")
print(json.dumps([type(tokenizer).__name__, tokenizer.get_vocab(), tokenizer("a").input_ids[0]]))
"""
    done = subprocess.run([sys.executable, "-c", program, taught[1]], capture_output=True, text=True)
    kind, after, tag = json.loads(done.stdout)
    before = AutoTokenizer.from_pretrained(base).get_vocab()
    assert kind == "NllbTokenizer" and before.items() <= after.items()
    assert [after["bbc_Latn"], after["nij_Latn"], tag] == [len(before), len(before) + 1, len(before) + 1]


def test_no_old_id_moves_where_the_tags_are_only_added_tokens(base, taught, tmp_path):
    learner = learner_of(with_tags_outside_the_model(base, tmp_path / "base"))
    learner.save(learner.build(), tmp_path / "saved")
    assert (
        AutoTokenizer.from_pretrained(tmp_path / "saved").get_vocab()
        == taught[0].pieces.tokenizer.get_vocab()
    )


def test_adding_again_changes_nothing(taught, tmp_path):
    again = learner_of(taught[1])
    assert (again.tags, again.stand_ins, again.characters) == (taught[0].tags, {}, {})
    again.save(again.build(), tmp_path)
    for file in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        assert (tmp_path / file).read_bytes() == (taught[1] / file).read_bytes()


@pytest.mark.parametrize(
    ("languages", "has_characters", "growth"), [(2, False, 0), (3, False, 0), (3, True, 3)]
)
def test_new_tokens_land_on_the_spare_rows(base, languages, has_characters, growth):
    old = AutoModelForSeq2SeqLM.from_pretrained(base).lm_head.weight
    learner = learner_of(base, languages=LANGUAGES[:languages], add_characters=has_characters, related="jav")
    model, id_of, tokens = learner.build().model, learner.pieces.tokenizer.token_to_id, len(old) - 2
    table = model.lm_head.weight
    assert len(table) == model.config.vocab_size == len(old) + growth
    assert table is model.model.shared.weight is model.model.encoder.embed_tokens.weight
    assert table is model.model.decoder.embed_tokens.weight
    assert torch.equal(table[:tokens], old[:tokens]) and id_of("bbc_Latn") == tokens
    assert torch.cosine_similarity(old, table[tokens]).argmax() == id_of("jav_Latn")
    assert len(table[tokens:].unique(dim=0)) == len(table) - tokens


def test_missing_characters_are_counted_and_survive(taught):
    learner, saved = taught
    assert list(learner.characters.items()) == [("“", 2), ("”", 1), ("鸡", 1)]
    tokenizer, text = AutoTokenizer.from_pretrained(saved, src_lang="bbc_Latn"), ROWS[0].target
    assert tokenizer(text).input_ids == learner.encode(ROWS, None)[0].target.tolist()
    assert tokenizer.decode(tokenizer(text).input_ids, skip_special_tokens=True) == text


def test_no_training_text_has_an_unknown_token(base):
    @given(st.text())
    def check(text):
        rows = [Row("ind", "bbc", text, f"a{text}")]
        learner = learner_of(base, rows)
        [example] = learner.encode(rows, None)
        assert learner.pieces.unknown not in [*example.source, *example.target]

    check()


def test_conversion_keeps_the_new_tokens_and_the_greedy_output(taught):
    learner, saved = taught
    folder = Folder.at(saved.parent.parent)
    spec = NeuralSpec.store(folder, "model", learner.tags, beam_size=1, compute_type="float32")
    tokenizer = AutoTokenizer.from_pretrained(saved, src_lang="ind_Latn")
    tokens = folder.read_json(f"{spec.directory}/shared_vocabulary.json")
    assert {token: id for id, token in enumerate(tokens)} == tokenizer.get_vocab()
    model = AutoModelForSeq2SeqLM.from_pretrained(saved)
    assert model.generation_config.max_length == 1024
    for row, target in zip(ROWS, (BBC, NIJ), strict=False):
        tag = tokenizer.convert_tokens_to_ids(learner.tags[target.code])
        [ids] = model.generate(**tokenizer(row.source, return_tensors="pt"), forced_bos_token_id=tag)
        [done] = spec.load(folder).translate([row.source], IND, target)
        assert done.hypothesis == tokenizer.decode(ids, skip_special_tokens=True) == row.target


def test_what_a_killed_conversion_left_is_removed_by_a_later_one(base, tmp_path, monkeypatch):
    monkeypatch.setenv("LRMT_CACHE", str(cache := tmp_path / "cache"))
    for name in ("old", "under-way"):
        (cache / f"converting-{name}" / "model").mkdir(parents=True)
    os.utime(cache / "converting-old", (0, 0))
    NeuralSpec.converted(base, Folder.at(tmp_path), "model", {"ind": "ind_Latn"})
    assert [left.name for left in cache.iterdir()] == ["converting-under-way"]


def test_a_target_that_the_model_lacks_is_an_error(base, taught):
    folder, [unknown] = Folder.at(taught[1].parent.parent), resolve_languages("xxx_Latn")
    with pytest.raises(InputError, match="not xxx"):
        NeuralSpec.store(folder, "model", taught[0].tags).load(folder).translate(["Saya"], IND, unknown)
    with pytest.raises(InputError, match="no token for xxx"):
        learner_of(base, related="xxx_Latn")


def test_each_new_language_starts_from_its_own_relative(base):
    learner = learner_of(base, [], LANGUAGES[:2], related={"bbc": "jav", "nij": "bjn"})
    assert learner.stand_ins == {"bbc": "jav_Latn"}


def test_lora_trains_the_new_rows_and_is_saved_merged(base, tmp_path):
    learner = learner_of(base, lora_rank=4, label_smoothing=0)
    learner.save(train(learner, 0)[0], tmp_path / "before")
    network, batch = train(learner, 5)
    learner.save(network, tmp_path / "after")
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("before", "after"))
    assert after.keys() == load_file(base / "model.safetensors").keys()
    changed = Counter(name.split(".")[-2] for name in after if not torch.equal(before[name], after[name]))
    assert changed == {"shared": 1, "fc1": 4, "fc2": 4} | {f"{one}_proj": 6 for one in ("q", "k", "v", "out")}
    moved = (before["model.shared.weight"] != after["model.shared.weight"]).any(1).nonzero()[:, 0]
    assert moved.tolist() == list(learner.new_rows)

    plain, loss = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "after"), 0
    for example in learner.encode(ROWS, None):
        source, target = (torch.tensor(ids).long()[None] for ids in (example.source, example.target))
        loss = loss + plain(source, labels=target).loss * len(example.target)
    network.zero_grad()
    own = network(batch)[0]
    (own + loss).backward()
    assert own.item() == pytest.approx(loss.item(), rel=1e-4)
    torch.testing.assert_close(
        network.embedding.rows.grad, plain.lm_head.weight.grad[moved], atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("language", "other", "tag", "stand_in"),
    [
        ("ar", "eng", "arb_Arab", None),
        ("zh-TW", "eng", "zho_Hant", None),
        ("Malay", "eng", "zsm_Latn", None),
        ("kas_Deva", "eng", "kas_Deva", None),
        ("bbc", "eng", "bbc_Latn", "ind_Latn"),
        ("pus", "eng", "pus_Arab", "pbt_Arab"),
        ("gbm", "eng", "gbm_Deva", "hin_Deva"),
        ("Beaye_Latn", "jav", "beaye_Latn", "jav_Latn"),
        ("ban_Bali", "ind", "ban_Bali", "ban_Latn"),
    ],
)
def test_a_language_finds_its_token_or_a_relative(base, language, other, tag, stand_in):
    languages = resolve_languages([language, other])
    learner, code = learner_of(base, [], languages), languages[0].code
    assert (learner.tags[code], learner.stand_ins.get(code)) == (tag, stand_in)


def test_sentences_are_cut_only_when_asked(base):
    rows = [Row("ind", "bbc", "di " * 1500, "di di")]
    whole, cut = (learner_of(base, max_tokens=most).encode(rows, 0)[0] for most in (None, 64))
    assert (len(whole.source), len(cut.source), len(cut.target), cut.source[-1]) == (1502, 64, 4, 2)


def test_monolingual_text_is_masked(base):
    learner, text = learner_of(base), "dia minum air di pasar " * 10
    [example] = learner.encode([Row("ind", "ind", text, text, "denoising")], 1)
    assert learner.pieces.tokenizer.token_to_id("<mask>") in example.source
    assert learner.decode(example.target.tolist()) == text.strip()


def test_a_checkpoint_as_transformers_4_saved_it(base, tmp_path):
    """Merges as strings, `max_length` in the config, and the tied weights four times in torch's format."""
    old = tmp_path / "old"
    old.mkdir()
    config, stored = (json.loads((base / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    del config["tie_word_embeddings"]
    stored["model"]["merges"] = [" ".join(pair) for pair in stored["model"]["merges"]]
    (old / "config.json").write_text(json.dumps(config | {"max_length": 200}))
    (old / "tokenizer.json").write_text(json.dumps(stored))
    weights = AutoModelForSeq2SeqLM.from_pretrained(base).state_dict()
    torch.save({name: weight.clone() for name, weight in weights.items()}, old / "pytorch_model.bin")
    learner = learner_of(old)
    learner.save(learner.build(), tmp_path / "model" / "hf")
    assert "max_length" not in json.loads((tmp_path / "model" / "hf" / "config.json").read_bytes())
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model" / "hf")
    assert tokenizer(ROWS[0].source).input_ids == learner_of(base).encode(ROWS, None)[0].source.tolist()
    folder, tags = Folder.at(tmp_path), {"ind": "ind_Latn"}
    specs = (NeuralSpec.converted(one, folder, "zero-shot", tags) for one in (old, base))
    first, second = (spec.load(folder).translate(["Saya makan"], IND, IND) for spec in specs)
    assert first == second


class Trap:
    def __reduce__(self):
        return print, ("code ran",)


def test_weights_in_the_format_of_torch_are_read_without_running_code(base, tmp_path, capsys):
    copy = shutil.copytree(base, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(InputError, match="has no weights"):
        learner_of(copy).build()
    weights = AutoModelForSeq2SeqLM.from_pretrained(base).state_dict()
    torch.save(weights, copy / "pytorch_model.bin")
    assert torch.equal(learner_of(copy).build().embedding.weight[:50], weights["lm_head.weight"][:50])
    torch.save(weights | {"lm_head.weight": 2 * weights["lm_head.weight"]}, copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="does not share its embeddings"):
        learner_of(copy).build()
    torch.save(weights | {"trap": Trap()}, copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot read the weights"):
        learner_of(copy).build()
    assert "code ran" not in capsys.readouterr().out


def test_a_folder_that_is_no_whole_nllb_is_refused(base, tmp_path):
    with pytest.raises(InputError, match="has no model in"):
        learner_of(tmp_path / "absent")
    copy = shutil.copytree(base, tmp_path / "copy")
    weights = load_file(base / "model.safetensors")
    save_file({name: weights[name] for name in weights if "fc1" not in name}, copy / "model.safetensors")
    with pytest.raises(InputError, match=r"lack .*fc1"):
        learner_of(copy).build()
    (copy / "config.json").write_text('{"model_type": "nllb-moe"}')
    with pytest.raises(InputError, match="of type nllb-moe"):
        learner_of(copy)
    (copy / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        learner_of(copy)


def test_a_node_that_cannot_reach_the_hub_uses_its_cache(base, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise httpx.ConnectError("no route")

    monkeypatch.setattr(huggingface_hub.HfApi, "list_repo_tree", unreachable)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    source = Source.named("some/nllb", "a" * 40)
    with pytest.raises(InputError, match=r"cannot get 'some/nllb' from the hub.*no route"):
        source.checkpoint()
    cached = shutil.copytree(base, tmp_path / "models--some--nllb/snapshots" / source.revision)
    assert source.checkpoint() == cached


def test_the_memory_estimate_counts_the_weights(base):
    model = AutoModelForSeq2SeqLM.from_pretrained(base)
    held = 16 * model.num_parameters() + model.lm_head.weight.nbytes
    assert training_bytes(model.config.to_dict(), False) - WORKING_BYTES == pytest.approx(held, rel=0.05)
    real = {"d_model": 1024, "vocab_size": 256_206, "encoder_layers": 12, "decoder_layers": 12}
    real |= {"encoder_ffn_dim": 4096, "decoder_ffn_dim": 4096}
    check_memory(real, True, 8e9, "this machine")
    with pytest.raises(InputError, match=r"this machine has 8\.0 GB; lora_rank=16 needs"):
        check_memory(real, False, 8e9, "this machine")
