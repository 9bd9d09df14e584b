import numpy as np
import pytest
import torch

from lrmt.neural import loss as loss_module
from lrmt.neural.batch import Batch
from lrmt.neural.embedding import PartlyTrained
from lrmt.neural.examples import Example
from lrmt.neural.muon import Muon
from lrmt.neural.network import _attend_with_dropout, _drop
from lrmt.neural.scratch import ScratchSettings
from lrmt.neural.scratch_model import new_network

SHAPE = {"encoder_layers": 2, "decoder_layers": 2, "width": 32, "ffn_width": 48, "heads": 4, "dropout": 0}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


def network_of(**settings):
    torch.manual_seed(0)
    return new_network(ScratchSettings(**SHAPE | settings), 50).train()


def examples_of(*lengths):
    random = np.random.default_rng(0)
    return [
        Example(random.integers(4, 50, a), random.integers(4, 50, b), random.integers(-1, a, b))
        for a, b in lengths
    ]


def gradients(network, loss):
    return torch.cat([one.flatten() for one in torch.autograd.grad(loss, list(network.parameters()))])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_packed_loss_and_gradients_equal_those_of_transformers(monkeypatch, smoothing, device):
    monkeypatch.setattr(loss_module, "CHUNK_BYTES", 800)
    monkeypatch.setitem(loss_module.BLOCK_LOGITS, device, 45)
    network = network_of(label_smoothing=smoothing)
    network.model.to(device)
    batch = Batch.of(examples_of((3, 9), (12, 2), (7, 7)), device)
    source, target = batch.source, batch.target
    labels = target.pad(target.ids).masked_fill(~target.is_token, -100)
    plain = network.model(
        source.pad(source.ids).masked_fill(~source.is_token, 1), source.is_token, labels=labels
    )
    expected = torch.nn.functional.cross_entropy(
        plain.logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=smoothing
    )

    loss, nll = network(batch)

    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(nll / len(target.ids), plain.loss)
    torch.testing.assert_close(
        gradients(network, loss / 3), gradients(network, expected / 3), atol=1e-4, rtol=1e-4
    )


def test_attention_with_dropout_is_the_same_attention(monkeypatch):
    network, batch = network_of(), Batch.of(examples_of((3, 9), (12, 2), (7, 7)))
    expected = gradients(network, network(batch)[0])
    for module in network.modules():
        if hasattr(module, "q_proj"):
            module.dropout = 0.5
    assert not torch.allclose(gradients(network, network(batch)[0]), expected, atol=1e-2)
    monkeypatch.setattr("lrmt.neural.network._drop", lambda values, *_: values)
    torch.testing.assert_close(gradients(network, network(batch)[0]), expected, atol=1e-4, rtol=1e-4)


def test_attention_with_dropout_keeps_large_scores_apart_in_bfloat16():
    torch.manual_seed(0)
    queries, keys, values = (torch.randn(3, 2, 4, 20, 64) + 4).bfloat16()
    values -= 4
    exact = _attend_with_dropout(queries.float(), keys.float(), values.float(), None, 0)
    with torch.autocast("cpu", torch.bfloat16):
        assert (_attend_with_dropout(queries, keys, values, None, 0) - exact).norm() < 0.01 * exact.norm()


def test_rows_that_train_alone_get_their_part_of_the_whole_gradient(monkeypatch):
    monkeypatch.setitem(loss_module.BLOCK_LOGITS, "cpu", 45)
    network, batch = network_of(label_smoothing=0.1), Batch.of(examples_of((30, 9), (12, 20)))
    [whole] = torch.autograd.grad(network(batch)[0], network.embedding.weight)
    network.embedding = PartlyTrained(network.embedding.requires_grad_(False), slice(41, 48))
    [part] = torch.autograd.grad(network(batch)[0], network.embedding.rows)
    torch.testing.assert_close(part, whole[41:48])


def test_a_sentence_loses_the_same_whatever_shares_its_batch():
    network, examples = network_of(alignment_weight=0.5), examples_of((3, 9), (1100, 2), (7, 7))
    alone = [network(Batch.of([one]))[0] for one in examples]
    together = network(Batch.of(examples))[0]
    torch.testing.assert_close(together, sum(alone))
    assert together > network.eval()(Batch.of(examples))[0]  # the dev loss holds no guidance


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_follows_full_precision(device):
    network, batch = (
        network_of(alignment_weight=0.5).to(device),
        Batch.of(examples_of((3, 9), (12, 2)), device),
    )
    exact = gradients(network, network(batch)[0])
    with torch.autocast(device, torch.bfloat16):
        loss, _ = network(batch)
    assert torch.cosine_similarity(gradients(network, loss), exact, dim=0) > 0.99


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = _drop(torch.ones(333, 301), share, is_training=True)
    assert (dropped == 0).float().mean() == pytest.approx(share, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_muon_follows_that_of_torch():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((8, 16), (8, 16), (24, 8))]
    theirs = [torch.nn.Parameter(torch.zeros_like(weight)) for weight in ours]
    optimizers = (
        Muon([{"params": ours, "is_orthogonal": True}], lr=0.1, weight_decay=0.1),
        torch.optim.Muon(theirs, lr=0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=0.005, rtol=0)  # torch's is in bfloat16
