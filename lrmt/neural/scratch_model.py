"""The untrained transformer, and its Hugging Face layout."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from tokenizers import Tokenizer, processors
from torch import nn
from transformers import M2M100Config, M2M100ForConditionalGeneration, PreTrainedTokenizerFast

from lrmt.neural.network import Network
from lrmt.neural.subwords import END, PAD, SPECIAL_TOKENS, START

if TYPE_CHECKING:
    from lrmt.neural.scratch import ScratchSettings


def new_network(settings: "ScratchSettings", vocabulary_size: int) -> Network:
    config = M2M100Config(
        vocab_size=vocabulary_size,
        d_model=settings.width,
        encoder_layers=settings.encoder_layers,
        decoder_layers=settings.decoder_layers,
        encoder_ffn_dim=settings.ffn_width,
        decoder_ffn_dim=settings.ffn_width,
        encoder_attention_heads=settings.heads,
        decoder_attention_heads=settings.heads,
        dropout=settings.dropout,
        attention_dropout=0.0,
        encoder_layerdrop=0.0,
        decoder_layerdrop=0.0,
        bos_token_id=START,
        pad_token_id=PAD,
        eos_token_id=END,
        decoder_start_token_id=END,
    )
    network = Network(
        M2M100ForConditionalGeneration(config), settings.label_smoothing, settings.alignment_weight
    )
    _initialise(network, settings.width)
    return network


@torch.no_grad()
def _initialise(network: Any, width: int) -> None:
    nn.init.normal_(network.embedding.weight, std=0.6 * width**-0.5)
    for block in network.blocks():
        for module in block.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight, gain=0.5**0.5)
    # The decoder starts out able to pass on the source piece that it looks at, which is half of copying.
    attention = network.decoder[-1].layer.encoder_attn
    rotation = nn.init.orthogonal_(torch.empty(width, width))
    attention.v_proj.weight.copy_(rotation)
    attention.out_proj.weight.copy_(rotation.T)
    # Some heads start out looking at their neighbours, which a small model takes long to find by itself.
    for block in network.blocks():
        _aim(block.layer.self_attn, head=0, offset=-1)
    for block in network.encoder:
        _aim(block.layer.self_attn, head=1, offset=1)
    for block in network.decoder:
        _aim(block.layer.encoder_attn, head=0, offset=0, gain=1.05, stride=2)


def _aim(attention: Any, head: int, offset: int, gain: float = 1.5, stride: int = 1) -> None:
    """Make a head prefer the position `offset` from its own. A larger `stride` blurs that."""
    if head >= attention.num_heads:
        return
    size, half = attention.head_dim, attention.embed_dim // 2
    queries, keys = (
        layer.weight[head * size : (head + 1) * size].mul_(0.3)
        for layer in (attention.q_proj, attention.k_proj)
    )
    # Position encodings are `half` sines and then their cosines, so an offset is a rotation of each pair.
    for row, sine in zip(range(0, size - 1, 2), range(0, half, stride), strict=False):
        angle, pair = offset * 10000 ** (-sine / (half - 1)), [sine, half + sine]
        cos, sin = math.cos(angle), math.sin(angle)
        keys[row : row + 2, pair] += gain * torch.eye(2)
        queries[row : row + 2, pair] += gain * torch.tensor([[cos, sin], [-sin, cos]])


def save_pretrained(model: Any, tokenizer: Tokenizer, directory: Path) -> None:
    start, pad, end, unknown = SPECIAL_TOKENS
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, END)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=start, pad_token=pad, eos_token=end, unk_token=unknown
    ).save_pretrained(directory)
    model.save_pretrained(directory)
