"""The Numba kernels against torch. Without bfloat16 instructions they run through an emulated product."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F

from lrmt.engines.shared_prefix import operations
from lrmt.engines.shared_prefix.attention import Attention, SegmentPiece, TailDecode, TailPrefill
from lrmt.engines.shared_prefix.cache import CacheShape, KVCache, Segment, Tails
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.fused import projection
from lrmt.engines.shared_prefix.fused.attention import FusedAttention
from lrmt.engines.shared_prefix.fused.norm import rms_norm
from tests.engines.test_shared_prefix import engine_for, ids, prefix_of, requests_for
from tests.tiny_models import tiny_model


def rounded(*shape):
    return torch.randn(shape).bfloat16()


def assert_close(ours, exact):
    assert ours.dtype == torch.bfloat16
    torch.testing.assert_close(ours.float(), exact, atol=0.01, rtol=0.01)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(8))
@torch.inference_mode()
def test_projections_equal_torch(seed, threads):
    torch.manual_seed(seed)
    draw = random.Random(seed).choice
    rows, inputs, outputs = draw([1, 5, 7, 50, 263, 600]), draw([32, 64, 768, 800, 1600]), draw([64, 192])
    first, second = (torch.nn.Linear(inputs, outputs, bias=seed % 2).bfloat16() for _ in range(2))
    odd = torch.nn.Linear(inputs, 77, bias=seed % 2).bfloat16()
    x, residual, weight = 3 * rounded(rows, inputs), rounded(rows, outputs), rounded(inputs)

    def exact(module):
        return copy.deepcopy(module).float()(x.float())

    assert_close(projection.Linear(first)(x, residual), exact(first) + residual)
    assert_close(projection.Linear(first, odd)(x), torch.cat([exact(first), exact(odd)], 1))
    assert_close(projection.Linear(first, second, is_gated=True)(x), F.silu(exact(first)) * exact(second))
    assert_close(rms_norm(x, weight, 0.1), F.rms_norm(x.float(), [inputs], weight.float(), 0.1))


@torch.inference_mode()
def test_a_gate_far_from_zero_opens_or_shuts():
    gate, up = (torch.nn.Linear(32, 32, bias=False).bfloat16() for _ in range(2))
    gate.weight.copy_(torch.eye(32))
    up.weight.copy_(torch.eye(32))
    x = torch.tensor([[-3000.0, -100, -20, 0, 20, 100, 128, 3000] * 4]).bfloat16()
    assert_close(projection.Linear(gate, up, is_gated=True)(x), F.silu(x.float()) * x)


def passes(seed, dtype, attention_class):
    """Each pass's output along a made-up run: a prefix, an instruction, two cohorts' tails and decoding."""
    torch.manual_seed(seed)
    draws, chunks = random.Random(seed), DualChunk()
    heads, group, size = draws.choice([1, 3]), draws.choice([1, 2, 3, 7, 16]), draws.choice([64, 128])
    shape = CacheShape(1, heads, size, dtype, torch.device("cpu"))

    def rotary(positions):  # quarter turns, which round nothing
        angles = (positions[:, None, None] + torch.arange(size) % (size // 2)) * torch.pi / 2
        return [part.round().to(dtype) for part in (angles.cos(), angles.sin())]

    def run(*parts):
        attention = attention_class(parts, chunks, rotary)
        query, key, value = (rounded(len(attention.positions), n * heads, size) for n in (group, 1, 1))
        attention.store(0, key.to(dtype), value.to(dtype))
        return attention(0, (query * 2).to(dtype))

    segment = None
    for lengths in ([draws.choice([1, 63, 64, 150]), draws.randint(1, 70)], [draws.randint(1, 9)]):
        segment = Segment(KVCache(shape, 1, sum(lengths)), size**-0.5, segment)
        for length in lengths:
            yield run(SegmentPiece(segment, length))
            segment.ids = prefix_of(*range(len(segment.ids) + length)).ids
    cohorts = [
        Tails(shape, shared, [draws.choice([1, 2, 16, 33, 63, 64, 90]) for _ in range(draws.randint(1, 12))])
        for shared in (segment, segment.parent)
    ]
    for tails in cohorts:
        yield run(TailPrefill(tails, chunks, dtype))
    cohorts[0].keep_rows([row % 3 != 1 for row in range(len(cohorts[0]))])
    for _ in range(3):
        yield run(*(TailDecode(tails, chunks, dtype) for tails in cohorts))


@pytest.mark.parametrize("seed", range(15))
@torch.inference_mode()
def test_attention_equals_torch_in_float32(seed, threads):
    exact = list(passes(seed, torch.float32, Attention))
    for ours, expected in zip(passes(seed, torch.bfloat16, FusedAttention), exact, strict=True):
        assert_close(ours, expected)


@pytest.mark.parametrize(("architecture", "head_size"), [("llama", 64), ("qwen2", 64), ("qwen3", 128)])
@pytest.mark.parametrize("chunks", [None, DualChunk(72, 8)])
def test_an_engine_on_these_kernels_mostly_agrees_with_float32(architecture, head_size, chunks, monkeypatch):
    monkeypatch.setattr(operations, "cpu_gains_from_fusing", lambda: True)
    model = tiny_model(architecture, head_dim=head_size).bfloat16()
    requests = requests_for(prefix_of(*ids(50, 1)), 40, stem=ids(5, 9), max_tokens=2, ignore_eos=True)
    engine = engine_for(model, chunks=chunks)
    assert engine.decoder.ops.attention is FusedAttention
    pairs = zip(
        engine.generate(requests), engine_for(model.float(), chunks=chunks).generate(requests), strict=True
    )
    assert sum(ours.token_ids == exact.token_ids for ours, exact in pairs) >= 30
