"""The untrained transformer, and its Hugging Face layout."""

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
    nn.init.normal_(network.embedding.weight, std=width**-0.5)
    for block in network.blocks():
        for module in block.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight, gain=0.5**0.5)
    # The decoder starts out able to pass on the source piece that it looks at, which is half of copying.
    attention = network.decoder[-1].layer.encoder_attn
    rotation = nn.init.orthogonal_(torch.empty(width, width))
    attention.v_proj.weight.copy_(rotation)
    attention.out_proj.weight.copy_(rotation.T)


def save_pretrained(model: Any, tokenizer: Tokenizer, directory: Path) -> None:
    start, pad, end, unknown = SPECIAL_TOKENS
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, END)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=start, pad_token=pad, eos_token=end, unk_token=unknown
    ).save_pretrained(directory)
    model.save_pretrained(directory)
