"""Run in COMET's environment: saves a tiny random model of COMET-22's kind, and its own scores of triples."""

import json
import sys
from pathlib import Path

import pytorch_lightning
import torch
import yaml
from comet.models import RegressionMetric
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import XLMRobertaConfig, XLMRobertaTokenizerFast

home, triples = Path(sys.argv[1]), json.load(sys.stdin)
pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"▁.abcdefghijklmnopqrstuvwxyz"]
tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
XLMRobertaTokenizerFast(tokenizer_object=tokenizer).save_pretrained(home / "encoder")
shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
XLMRobertaConfig(vocab_size=len(pieces), max_position_embeddings=514, **shape).save_pretrained(
    home / "encoder"
)

torch.manual_seed(0)
model = RegressionMetric(
    pretrained_model=str(home / "encoder"), load_pretrained_weights=False, hidden_sizes=[16]
)
settings = dict(model.hparams)
saved = {"hyper_parameters": settings, "pytorch-lightning_version": pytorch_lightning.__version__}
weights = model.state_dict() | {"encoder.model.embeddings.position_ids": torch.arange(514)}  # as of old
(home / "checkpoints").mkdir()
torch.save(saved | {"state_dict": weights}, home / "checkpoints" / "model.ckpt")
del weights["estimator.ff.0.weight"]
torch.save(saved | {"state_dict": weights}, home / "checkpoints" / "partial.ckpt")
(home / "hparams.yaml").write_text(yaml.safe_dump(settings))

samples = [dict(zip(("src", "mt", "ref"), triple, strict=True)) for triple in triples]
(home / "scores.json").write_text(json.dumps(model.predict(samples, gpus=0, progress_bar=False).scores))
