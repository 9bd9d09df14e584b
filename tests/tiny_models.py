"""Models of real architectures with random weights, small enough to run in a test."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tiny_model(architecture="llama", **settings):
    shape = {
        "vocab_size": 300,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 512,
        "initializer_range": 0.2,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": 2,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape | settings)).eval()
    for parameter in model.parameters():
        if parameter.dim() == 1:  # biases start at 0 and norms at 1, which would hide their misuse
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def save_tiny_model(folder, architecture="llama", **settings):
    """A tiny model with the real model's tokenizer and chat template."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(REAL_MODEL)
    tokenizer.save_pretrained(folder)
    shape = {"vocab_size": len(tokenizer), "max_position_embeddings": 2048, "tie_word_embeddings": True}
    tiny_model(architecture, **shape | settings).save_pretrained(folder)
    return str(folder)
