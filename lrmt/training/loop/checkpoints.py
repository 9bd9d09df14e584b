"""Checkpoints as safetensors in any folder. Only the last and the best are kept."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from lrmt.errors import InputError
from lrmt.storage import Folder
from lrmt.training.loop.replica import Replica
from lrmt.training.loop.state import CHECKPOINTS, STATE, State


def save(folder: Folder, state: State, weights: Mapping[str, Tensor], moments: Mapping[str, Tensor]) -> None:
    with writing(folder, CHECKPOINTS) as directory:
        save_file(dict(weights), directory / _weights(state.steps))
        save_file(dict(moments), directory / _moments(state.steps))
    folder.write_json(STATE, state.model_dump(), indent=None)
    kept = {_weights(state.steps), _moments(state.steps), *(_weights(step) for _, step in state.best)}
    for name in set(folder.names(CHECKPOINTS)) - kept:
        folder.delete(f"{CHECKPOINTS}/{name}")


def restore(folder: Folder, state: State, replica: Replica) -> None:
    load_mean(folder, [state.steps], replica)
    with _reading(folder, _moments(state.steps)) as moments:
        replica.load_moments(moments, state.loss_scale)


def load_mean(folder: Folder, steps: Sequence[int], replica: Replica) -> None:
    """Give `replica` the mean of the weights at `steps`. The files are mapped, not read into memory."""
    with ExitStack() as stack:
        files = [stack.enter_context(_reading(folder, _weights(step))) for step in steps]
        shapes = {name: weight.shape for name, weight in replica.weights.items()}
        if any({name: weight.shape for name, weight in file.items()} != shapes for file in files):
            raise InputError(f"{folder} holds checkpoints of another model; choose another --out")
        replica.load_weights(
            lambda name: sum((file[name] for file in files[1:]), files[0][name]) / len(files)
        )


@contextmanager
def writing(folder: Folder, name: str) -> Iterator[Path]:
    """A directory on this machine whose files end up in `name`. They count once a JSON file says so."""
    if folder.is_local:
        directory = Path(folder.path(name))
        directory.mkdir(parents=True, exist_ok=True)
        yield directory
        for path in filter(Path.is_file, directory.iterdir()):
            with path.open("ab") as file:
                os.fsync(file.fileno())
        return
    with tempfile.TemporaryDirectory(prefix="lrmt-") as scratch:
        yield Path(scratch)
        for stale in set(folder.names(name)) & set(Folder.at(scratch).names()):
            folder.delete(f"{name}/{stale}")
        folder.subfolder(name).copy_tree(Folder.at(scratch), ".")


@contextmanager
def _reading(folder: Folder, file: str) -> Iterator[dict[str, Tensor]]:
    name = f"{CHECKPOINTS}/{file}"
    with tempfile.TemporaryDirectory(prefix="lrmt-") as scratch:
        try:
            if not folder.is_local:
                Folder.at(scratch).copy_file(folder, name, name)
            tensors = load_file((folder if folder.is_local else Folder.at(scratch)).path(name))
        except (SafetensorError, FileNotFoundError) as error:
            raise InputError(f"{folder}/{name} is missing or damaged: {error}") from error
        yield tensors


def _weights(step: int) -> str:
    return f"weights-{step}.safetensors"


def _moments(step: int) -> str:
    return f"optimizer-{step}.safetensors"
