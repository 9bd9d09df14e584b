"""A script for COMET's environment, where lrmt is absent: a JSON line of triples in, one of scores out."""

import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any

BATCH_SENTENCES = 32
MAX_KEPT_EMBEDDINGS = 50_000


def load_whole(checkpoint: str) -> Any:
    """Lightning only warns of weights that stay random. Its strict mode would refuse old, spare buffers."""
    from comet import load_from_checkpoint

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = load_from_checkpoint(checkpoint)
    said = "".join(str(one.message) for one in caught if "but not in the checkpoint" in str(one.message))
    if absent := [name for name, _ in model.named_parameters() if repr(name) in said]:
        raise ValueError(f"the checkpoint lacks {len(absent)} of the model's weights, such as {absent[0]}")
    return model


class Scorer:
    def __init__(self, checkpoint: str) -> None:
        import torch
        from huggingface_hub import snapshot_download

        if not Path(checkpoint).is_absolute():
            checkpoint = f"{snapshot_download(checkpoint)}/checkpoints/model.ckpt"
        torch.set_grad_enabled(False)
        self._gpus = int(torch.cuda.is_available())
        self._model = load_whole(checkpoint).eval().to("cuda" if self._gpus else "cpu")
        self._kept: dict[str, Any] = {}

    def score(self, triples: list[list[str]]) -> list[float]:
        import torch

        if not triples:
            return []
        if type(self._model).__name__ != "RegressionMetric":
            samples = [dict(zip(("src", "mt", "ref"), triple, strict=True)) for triple in triples]
            return self._model.predict(samples, gpus=self._gpus, progress_bar=False).scores
        # COMET-22 encodes the three texts apart, and every system shares the sources and references.
        sources, hypotheses, references = zip(*triples, strict=True)
        if len(self._kept) > MAX_KEPT_EMBEDDINGS:
            self._kept.clear()
        self._kept |= self._embed({*sources, *references} - self._kept.keys())
        known = self._kept | self._embed(set(hypotheses) - self._kept.keys())
        sides = (torch.stack([known[text] for text in side]) for side in (sources, hypotheses, references))
        return self._model.estimate(*sides).score.tolist()

    def _embed(self, texts: set[str]) -> dict[str, Any]:
        embeddings: dict[str, Any] = {}
        ordered = sorted(texts, key=lambda text: (len(text), text))
        for start in range(0, len(ordered), BATCH_SENTENCES):
            batch = ordered[start : start + BATCH_SENTENCES]
            encoded = self._model.encoder.prepare_sample(batch)
            inputs = (encoded[key].to(self._model.device) for key in ("input_ids", "attention_mask"))
            embeddings.update(zip(batch, self._model.get_sentence_embedding(*inputs), strict=True))
        return embeddings


def main(checkpoint: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print stays out of the replies
    try:
        scorer = Scorer(checkpoint)
        for line in sys.stdin:
            print(json.dumps(scorer.score(json.loads(line))), file=replies, flush=True)
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))


if __name__ == "__main__":
    main(sys.argv[1])
