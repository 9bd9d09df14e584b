import copy
import random
from collections import Counter

import numpy as np
import pytest
import torch

from lrmt.engines.base import Prefix, Request
from lrmt.engines.shared_prefix import kernels
from lrmt.engines.shared_prefix.engine import SharedPrefixEngine
from lrmt.engines.shared_prefix.sampling import Generation, sample
from tests.tiny_models import tiny_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
STOP_IDS = list(range(2, 14))
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def ids(count, seed):
    return tuple(random.Random(seed).choices(range(20, 300), k=count))


def prefix_of(*token_ids):
    return Prefix(np.array(token_ids, np.int32))


def requests_for(prefix, count=12, stem=(), **options):
    tails = [stem + ids(1 + 5 * seed % 17, seed) for seed in range(count)]
    return [Request(prefix, tail, **{"max_tokens": 20} | options) for tail in tails]


def engine_for(model, **options):
    engine = SharedPrefixEngine(copy.deepcopy(model), STOP_IDS, 512, **options)
    engine.cohort_size, engine.prefill_tokens = 4, 32
    return engine


def generated(model, request):
    prompt = torch.tensor([[*request.prefix.ids.tolist(), *request.tail]], device=model.device)
    stop_ids = None if request.ignore_eos else STOP_IDS
    output = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=request.max_tokens,
        do_sample=False,
        eos_token_id=stop_ids,
    )
    return [token for token in output[0, prompt.shape[1] :].tolist() if token not in (stop_ids or ())]


def outputs(completions):
    return [list(completion.token_ids) for completion in completions]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", {}),
        ("llama", {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True}),
        ("llama", {"num_key_value_heads": 4}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 32}),
        ("mistral", {}),
    ],
)
def test_greedy_output_equals_transformers_along_a_ladder(architecture, settings, device):
    model = tiny_model(architecture, **settings).to(device)
    engine, reasons = engine_for(model, max_batch=8), set()
    for prefix in (prefix_of(), prefix_of(*ids(40, 100)), prefix_of(*ids(37, 100), *ids(70, 101))):
        requests = requests_for(prefix, 6, stem=ids(9, 200)) + requests_for(prefix, 4, stem=ids(12, 201))
        done = dict(engine.stream(requests[:6], requests[6:]))
        assert outputs(map(done.get, requests)) == [generated(model, request) for request in requests]
        reasons |= {completion.finish_reason for completion in done.values()}
    assert reasons == {"stop", "length"}


def test_long_outputs_outgrow_their_first_cache():
    model = tiny_model()
    requests = requests_for(prefix_of(*ids(10, 1)), 2, max_tokens=150, ignore_eos=True)
    assert outputs(engine_for(model).generate(requests)) == [
        generated(model, request) for request in requests
    ]


def test_a_rung_rolls_back_to_the_common_tokens_and_memory_is_one_prefix():
    engine = engine_for(tiny_model())
    first = engine.generate(requests_for(prefix_of(*ids(40, 1))))
    second = engine.generate(requests_for(prefix_of(*ids(38, 1), *ids(60, 2))))
    assert Counter(completion.cached_tokens for completion in first) == {0: 1, 40: 11}
    assert Counter(completion.cached_tokens for completion in second) == {38: 1, 98: 11}
    (segment,) = engine._held
    assert segment.cache.layers[0].shape == (2, 1, 2, 98, 16)


@pytest.mark.parametrize("max_prefixes", [1, 2])
def test_requests_with_other_prefixes_join_while_others_run(max_prefixes):
    model = tiny_model()
    engine, done = engine_for(model, max_prefixes=max_prefixes), {}
    prefixes = [prefix_of(*ids(30, 1)), prefix_of(*ids(50, 2))]
    groups = [requests_for(prefix, 3) for prefix in prefixes * 2]
    for group in groups:
        engine.submit(group)
        done.update(engine.step() + engine.step())
    while len(done) < 12:
        done.update(engine.step())
    assert all(list(done[request].token_ids) == generated(model, request) for request in done)
    assert min(done[request].cached_tokens for request in groups[2]) == (30 if max_prefixes == 2 else 0)


def test_draws_do_not_depend_on_the_batch():
    model, prefix = tiny_model(), prefix_of(*ids(30, 1))
    requests = [
        Request(prefix, ids(5 + seed % 3, seed % 3), temperature=0.7, seed=seed, max_tokens=9)
        for seed in range(9)
    ]
    together = outputs(engine_for(model).generate(requests))
    alone = engine_for(model)
    assert together == [list(alone.generate([request])[0].token_ids) for request in requests]
    assert together[0] != together[3]


def test_sampling_follows_the_tempered_distribution():
    logits = torch.full((300,), -torch.inf)
    logits[[0, 127, 128, 299]] = torch.tensor([1.0, 0.0, 0.5, 1.5])
    generations = [Generation(Request(temperature=0.7, seed=seed), 0) for seed in range(5000)]
    counts = Counter(sample(logits.repeat(5000, 1), generations))
    expected = (logits / 0.7).softmax(0)
    assert {token: count / 5000 for token, count in counts.items()} == pytest.approx(
        {token: expected[token].item() for token in (0, 127, 128, 299)}, abs=0.02
    )


def test_an_overlong_request_fails_alone():
    requests = requests_for(prefix_of(*ids(30, 1)), 5)
    requests[2] = Request(requests[0].prefix, ids(480, 1), max_tokens=20)
    completions = engine_for(tiny_model()).generate(requests)
    assert [completion.error is not None for completion in completions] == [False, False, True, False, False]
    assert "window of 512" in completions[2].error


@pytest.mark.parametrize("room", [3, 0])
def test_running_out_of_memory_halves_the_batch(room, monkeypatch):
    model, requests = tiny_model(), requests_for(prefix_of(*ids(30, 1)))
    expected = outputs(engine_for(model).generate(requests))
    engine = engine_for(model, max_batch=8)
    head = engine.decoder.head

    def small_head(hidden):
        if len(hidden) > room:
            raise torch.OutOfMemoryError("no room")
        return head(hidden)

    monkeypatch.setattr(engine.decoder, "head", small_head)
    completions = engine.generate(requests)
    if room:
        assert (outputs(completions), engine.max_batch) == (expected, 2)
    else:
        assert all(completion.is_retryable for completion in completions)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_mostly_agrees_with_float32(device):
    model = tiny_model().to(device)
    requests = requests_for(prefix_of(*ids(60, 1)), 40, stem=ids(5, 9), max_tokens=2, ignore_eos=True)
    exact = outputs(engine_for(model).generate(requests))
    rounded = outputs(engine_for(model.to(torch.bfloat16)).generate(requests))
    assert sum(a == b for a, b in zip(exact, rounded, strict=True)) >= 30


def test_the_paths_that_a_gpu_takes_agree_with_the_cpu_kernels():
    query, key, value = torch.randn(3, 2, 2, 5, 16, generator=torch.Generator().manual_seed(0))
    mask = torch.tensor([0, 0, kernels.MASKED, 0, kernels.MASKED]).expand(2, 1, 1, 5)
    torch.testing.assert_close(
        kernels.attend_densely(query, key, value, 0.3, mask),
        kernels.attend(query, key, value, 0.3, mask=mask),
    )
    module, x, other = torch.nn.Linear(16, 8).requires_grad_(False), query[0, 0], torch.randn(5, 8)
    fused, plain = kernels.Linear(module), kernels.Linear(module)
    plain.is_packed, plain.weight = False, module.weight
    for after in ((), (other, "mul"), (other, "add")):
        torch.testing.assert_close(plain(x, *after), fused(x, *after))


@pytest.mark.parametrize("num_keys", [1024, 1031, 2050])
def test_keys_shared_out_among_threads_give_the_same_attention(num_keys, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    query, key, value = (torch.randn(1, 3, rows, 16) for rows in (6, num_keys, num_keys))
    torch.testing.assert_close(
        kernels.attend_to_shared(query, key, value, 0.3), kernels.attend(query, key, value, 0.3)
    )
