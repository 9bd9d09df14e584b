"""NLLB-600M's shape with random weights, for benchmarks that cannot download the real model.

    python benchmarks/nllb_shape.py    # builds it once (5 GB in lrmt's cache) and prints where

The tokenizer is a real NllbTokenizer of 256,204 tokens. 32,000 of them are pieces learnt from FLORES-200
dev, and the rest are fillers, so sentences are likely to be somewhat longer than under NLLB's own.
"""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from data import DATA
from filelock import FileLock

from lrmt.storage import Folder, cache_dir
from lrmt.translators.kinds.neural import NeuralSpec

TAGS = {"eng": "eng_Latn", "ind": "ind_Latn", "ban": "ban_Latn", "jav": "jav_Latn", "sun": "sun_Latn"}
NUM_TOKENS, NUM_SPARE_ROWS = 256_204, 2


def shape(layers: int, width: int, heads: int) -> dict[str, Any]:
    each = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width, "layerdrop": 0.0}
    sides = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in each.items()}
    return {"d_model": width, **sides}


def save_nllb(
    directory: Path, texts: Iterable[str], num_pieces: int, num_tokens: int = 0, **config: Any
) -> None:
    """A checkpoint laid out as NLLB's is: pieces, language codes, <mask>, and two rows with no token."""
    import sentencepiece
    import torch
    from sentencepiece.sentencepiece_model_pb2 import ModelProto
    from transformers import M2M100Config, M2M100ForConditionalGeneration, NllbTokenizer
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES
    from transformers.tokenization_utils_base import generate_merges

    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=trained,
        model_type="bpe",
        vocab_size=num_pieces,
        character_coverage=1.0,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    proto = ModelProto.FromString(trained.getvalue())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *(piece.piece for piece in proto.pieces[3:])]
    merges = generate_merges({token: id for id, token in enumerate(tokens)})
    last = [*FAIRSEQ_LANGUAGE_CODES, "<mask>"]
    tokens += [f"▁filler{n}" for n in range(num_tokens - len(tokens) - len(last))] + last
    NllbTokenizer(
        vocab={token: id for id, token in enumerate(tokens)},
        merges=merges,
        _spm_precompiled_charsmap=proto.normalizer_spec.precompiled_charsmap,
        model_max_length=1024,
    ).save_pretrained(directory)

    torch.manual_seed(0)
    rows = len(tokens) + NUM_SPARE_ROWS
    model = M2M100ForConditionalGeneration(M2M100Config(vocab_size=rows, **config))
    model.generation_config.max_length = 200
    model.save_pretrained(directory)


def nllb_shape(is_toy: bool = False) -> Folder:
    """A folder with `model/hf/` and `model/ct2/`. The toy has the same form and builds in seconds."""
    home = cache_dir() / "benchmarks" / ("nllb-toy-shape" if is_toy else "nllb-600m-shape")
    home.mkdir(parents=True, exist_ok=True)
    folder = Folder.at(home)
    with FileLock(f"{home}.lock"):
        if not folder.exists("spec.json"):
            files = sorted((DATA / "flores200" / "dev").iterdir())
            texts = [line for file in files for line in file.read_text(encoding="utf-8").split("\n")]
            if is_toy:
                save_nllb(home / "model" / "hf", texts[::10], 4000, **shape(2, 64, 4))
            else:
                save_nllb(home / "model" / "hf", texts, 32_000, NUM_TOKENS, **shape(12, 1024, 16))
            folder.write_json("spec.json", NeuralSpec.store(folder, "model", TAGS).model_dump())
    return folder


def shape_spec(folder: Folder, output_tokens: int, **decoding: Any) -> NeuralSpec:
    """Random weights never end a sentence, so every output has the same length."""
    fixed = {"min_output_tokens": output_tokens, "max_output_tokens": output_tokens}
    return NeuralSpec.model_validate(folder.read_json("spec.json") | fixed | decoding)


if __name__ == "__main__":
    print(nllb_shape())
