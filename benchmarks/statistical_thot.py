"""Thot, as benchmarks/statistical.py runs it in the peer's own environment: one direction a process.

This follows SIL's ThotSmtModelFactory: HMM alignment, the shipped smt.cfg, lower-cased Latin word tokens
and a unigram truecaser. The tuning of the decoder's weights is skipped.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import machine
from machine.corpora import DictionaryTextCorpus, MemoryText, TextRow
from machine.tokenization import LatinWordDetokenizer, LatinWordTokenizer
from machine.translation import UnigramTruecaser, UnigramTruecaserTrainer
from machine.translation.thot import ThotSmtModel, ThotSmtModelTrainer


class UntunedTrainer(ThotSmtModelTrainer):
    def _tune_translation_model(self, *arguments):
        pass


def corpus(texts):
    rows = [TextRow("train", index, [text]) for index, text in enumerate(texts)]
    return DictionaryTextCorpus(MemoryText("train", rows))


def main(step, folder):
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    model, tokenizer = folder / "model", LatinWordTokenizer()
    casing = model / "casing.txt"
    settings = {
        "config": model / "smt.cfg",
        "source_tokenizer": tokenizer,
        "target_tokenizer": tokenizer,
        "lowercase_source": True,
        "lowercase_target": True,
    }
    if step == "train":
        shutil.copytree(Path(machine.__file__).parent / "jobs" / "thot" / "thot-new-model", model)
        targets = corpus(job["targets"])
        for trainer in (
            UntunedTrainer("hmm", corpus(job["sources"]).align_rows(targets), **settings),
            UnigramTruecaserTrainer(corpus=targets, model_path=casing, tokenizer=tokenizer),
        ):
            with trainer:
                trainer.train()
                trainer.save()
        return
    truecaser = UnigramTruecaser(model_path=casing)
    engine = ThotSmtModel("hmm", target_detokenizer=LatinWordDetokenizer(), truecaser=truecaser, **settings)
    start = time.perf_counter()
    hypotheses = [result.translation for result in engine.translate_batch(job["test"])]
    result = {"seconds": time.perf_counter() - start, "hypotheses": hypotheses}
    (folder / "result.json").write_text(json.dumps(result), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
