"""A tiny real model on the sample corpus, faults to give it, and the loop without Ray."""

import os
import signal
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources
from itertools import count
from pathlib import Path

import pytest
import torch

from lrmt.languages import resolve_language
from lrmt.neural.examples import Row
from lrmt.neural.scratch import ScratchSettings, prepare
from lrmt.storage import Folder
from lrmt.training.loop import fit
from lrmt.training.loop.feed import steps_of
from lrmt.training.loop.peers import Peers
from lrmt.training.loop.session import Session
from lrmt.training.loop.settings import LoopSettings

SHAPE = {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "width": 32,
    "ffn_width": 64,
    "heads": 2,
    "vocabulary": 200,
}
# A step is two micro-batches, for one worker as for two, so even dropout draws the same.
LOOP = {"steps": 30, "batch_tokens": 600, "micro_batch_tokens": 450, "eval_steps": 10, "precision": "fp32"}
LOOP |= {"warmup_steps": 5, "learning_rate": 3e-3, "device": "cpu"}


@cache
def toy(dropout=0.1):
    """A learner, its rows and its dev rows."""
    lines = (resources.files("lrmt") / "sample" / "train.tsv").read_text(encoding="utf-8").splitlines()
    english, indonesian = languages = [resolve_language("eng"), resolve_language("ind")]
    rows = [Row(english.code, indonesian.code, *line.split("\t")[:2]) for line in lines[1:]]
    settings = ScratchSettings(**SHAPE, dropout=dropout, subword_dropout=0.1)
    learner, rows = prepare(rows, languages, settings, 1)
    return learner, rows[20:], rows[:20]


def train(out, learner=None, rows=None, dev=None, seed=1, **settings):
    given = (learner, rows, dev)
    data = [usual if own is None else own for own, usual in zip(given, toy(), strict=True)]
    return fit.fit_network(*data, LoopSettings(**LOOP | settings), Folder.at(out), "model", seed)


def run_here(job, table, dev):
    """In the place of `fit._run`: one worker in this process, which encodes each window itself."""

    def feed(start):
        windows = map(partial(job.order.window, job.learner, table), count(start // job.order.window_steps))
        return (examples for window in windows for step, examples in steps_of(window) if step >= start)

    Session(job, dev, Peers()).run(feed)


def train_here(*arguments, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "_run", run_here)
        return train(*arguments, **settings)


def curve(fitted):
    return [value for point in fitted.history for value in (point.loss, point.dev_loss) if value is not None]


@dataclass(frozen=True)
class Faulty:
    """A learner whose network calls `fault(network, batch, number)` before each training micro-batch."""

    fault: object
    learner: object

    def encode(self, rows, seed):
        return self.learner.encode(rows, seed)

    def save(self, network, directory):
        self.learner.save(network, directory)

    def build(self):
        network, numbers = self.learner.build(), count(1)
        network.register_forward_pre_hook(
            lambda _, inputs: self.fault(network, inputs[0], next(numbers)) if network.training else None
        )
        return network


def faulty(fault, dropout=0.1, **options):
    return Faulty(partial(fault, **options), toy(dropout)[0])


def interrupt(network, batch, number, at):
    if number == at:
        raise KeyboardInterrupt


def poison(network, batch, number, at):
    if number == at:
        network.decoder_norm.weight.data[0] = torch.nan


def exhaust_memory(network, batch, number, above):
    if len(batch.source.ids) + len(batch.target.ids) > above:
        torch.empty(1 << 60, dtype=torch.uint8)


def kill_second_worker_once(network, batch, number, at, trace):
    if number == at and torch.distributed.get_rank() == 1 and not Path(trace).exists():
        Path(trace).touch()
        os.kill(os.getpid(), signal.SIGKILL)
