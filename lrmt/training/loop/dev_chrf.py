"""chrF++ of greedy translations of a dev sample, for choosing checkpoints as the papers do."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from sacrebleu.metrics import CHRF

from lrmt.neural.batch import Side
from lrmt.neural.examples import Example, Row
from lrmt.neural.learner import Learner
from lrmt.training.loop.replica import Replica

BATCH_SENTENCES = 50


def dev_chrf(replica: Replica, learner: Learner, dev: Sequence[Row]) -> float:
    """The mean over directions."""
    peers = replica.peers
    drawn = np.random.default_rng(0).permutation(len(dev))[: replica.settings.chrf_sentences]
    rows = sorted((dev[at] for at in drawn), key=lambda row: len(row.source))
    model: Any = replica.network.model
    model.to(peers.device).eval()  # the network holds its layers, but not all of its buffers
    own = rows[peers.rank :: peers.count]
    pairs: list[tuple[Row, str]] = []
    for start in range(0, len(own), BATCH_SENTENCES):
        part = own[start : start + BATCH_SENTENCES]
        with replica.autocast():
            outputs = _greedy(model, learner.encode(part, None), peers.device)
        pairs += zip(part, map(learner.decode, outputs), strict=True)
    directions: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for row, hypothesis in (pair for share in peers.gather(pairs) for pair in share):
        directions.setdefault((row.source_language, row.target_language), []).append((hypothesis, row.target))
    sides = (zip(*scored, strict=True) for scored in directions.values())
    return fmean(CHRF(word_order=2).corpus_score(outputs, [targets]).score for outputs, targets in sides)


@torch.no_grad()
def _greedy(model: Any, examples: Sequence[Example], device: torch.device) -> list[list[int]]:
    """Unlike `generate`, drops each sentence as it ends, so that one which never ends costs little."""
    config, source = model.config, Side.of([example.source for example in examples], device)
    mask = source.is_token
    encoded = model.get_encoder()(source.pad(source.ids).masked_fill(~mask, config.pad_token_id), mask)[0]
    last = torch.tensor([[config.decoder_start_token_id, one.target[0]] for one in examples], device=device)
    limits, alive = 2 * mask.sum(1) + 10, torch.arange(len(examples), device=device)
    outputs: list[list[int]] = [[] for _ in examples]
    cache, length = None, 0
    while len(alive):
        result = model(
            encoder_outputs=(encoded,),
            attention_mask=mask,
            decoder_input_ids=last,
            past_key_values=cache,
            use_cache=True,
        )
        cache, last, length = result.past_key_values, result.logits[:, -1:].argmax(-1), length + 1
        for index, token in zip(alive.tolist(), last[:, 0].tolist(), strict=True):
            outputs[index].append(token)
        going = torch.nonzero((last[:, 0] != config.eos_token_id) & (length < limits[alive]))[:, 0]
        if len(going) < len(alive):
            cache.batch_select_indices(going)
            alive, last, encoded, mask = alive[going], last[going], encoded[going], mask[going]
    return outputs
