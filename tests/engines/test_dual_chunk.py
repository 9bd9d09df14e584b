import copy
import math

import pytest
import torch
from transformers.models.qwen2.modeling_qwen2 import rotate_half

from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.engine import SharedPrefixEngine
from tests.engines.test_shared_prefix import DEVICES, generated, ids, outputs, prefix_of, requests_for
from tests.tiny_models import tiny_model


@torch.no_grad()
def dense_logits(model, tokens, chunk, local, factor):
    """The formulas, over the whole sequence, with no cache and one softmax."""
    body, c = model.model, chunk - local
    hidden = body.embed_tokens(torch.tensor(tokens))
    i = torch.arange(len(tokens))

    def rotated(x, positions):
        cos, sin = body.rotary_emb(hidden, positions[None])
        return x * cos + rotate_half(x) * sin

    gap = i[:, None] // c - i[None, :] // c
    for layer in body.layers:
        attention, normed = layer.self_attn, layer.input_layernorm(hidden)
        q, k, v = (
            projection(normed).unflatten(1, (-1, 16)).transpose(0, 1)
            for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        k, v = rotated(k * factor, i % c).repeat_interleave(2, 0), v.repeat_interleave(2, 0)
        own, previous, earlier = (
            rotated(q * factor, positions) @ k.mT / 4
            for positions in (i % c, (c + i % c).clamp(max=chunk), torch.full_like(i, min(2 * c - 1, chunk)))
        )
        scores = torch.where(gap == 0, own, torch.where(gap == 1, previous, earlier))
        weights = scores.masked_fill(i[None, :] > i[:, None], -torch.inf).softmax(-1)
        hidden = hidden + attention.o_proj((weights @ v).transpose(0, 1).flatten(1))
        hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
    return model.lm_head(body.norm(hidden))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("chunk", "local", "trained"), [(16, 4, 16), (8, 5, 20), (64, 8, 1000), (64, 8, 10)])
def test_logits_equal_the_dense_formulas(chunk, local, trained, device):
    model, seen = tiny_model("qwen2"), []
    engine = SharedPrefixEngine(copy.deepcopy(model).to(device), [], 512, DualChunk(chunk, local, trained))
    head = engine.decoder.head
    engine.decoder.head = lambda hidden: seen.append(head(hidden)) or seen[-1]
    for length in (0, 11, 36, 50, 130):
        factor = max(1, 0.1 * math.log(max(length, 1) / trained) + 1)
        requests = requests_for(prefix_of(*ids(length, 1)), 7, stem=ids(7, 2), max_tokens=14)
        seen.clear()
        completions = engine.generate(requests)
        computed = torch.cat(seen).cpu()
        for request, completion in zip(requests, completions, strict=True):
            tokens = [*request.prefix.ids.tolist(), *request.tail, *completion.token_ids[:-1]]
            expected = dense_logits(model, tokens, chunk, local, factor)[-14:]
            assert expected.argmax(1).tolist() == list(completion.token_ids)
            assert torch.cdist(expected, computed, p=math.inf).min(1).values.max() < 1e-3


def test_within_one_chunk_size_it_is_ordinary_attention():
    model = tiny_model("qwen2")
    requests = requests_for(prefix_of(*ids(30, 1)), 4, max_tokens=16, ignore_eos=True)
    engine = SharedPrefixEngine(copy.deepcopy(model), [], 512, DualChunk(64, 24, 64))
    assert outputs(engine.generate(requests)) == [generated(model, request) for request in requests]


def test_a_scaled_rung_reuses_nothing():
    engine = SharedPrefixEngine(tiny_model("qwen2"), [], 512, DualChunk(64, 8, 64))
    rungs = [requests_for(prefix_of(*ids(length, 1)), 1) for length in (20, 60, 100, 200)]
    assert [engine.generate(requests)[0].cached_tokens for requests in rungs] == [0, 20, 0, 0]
