"""COMET-22. Its package needs older libraries than lrmt, so it runs as a process in its own environment."""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from lrmt.errors import InputError, RunError

DEFAULT_CHECKPOINT = "Unbabel/wmt22-comet-da"
PACKAGE = "unbabel-comet==2.2.7"
Triple = tuple[str, str, str]
"""Source, hypothesis, reference."""


def comet_python() -> Path:
    from lrmt.environments import ensure_environment  # it brings in Arrow, which `lrmt score` can spare

    # setuptools 81 dropped pkg_resources, which COMET's torchmetrics imports.
    return ensure_environment("comet", ["install", PACKAGE, "torch==2.13.0", "setuptools<81"])


def find_checkpoint(name: str | None = None) -> str:
    """A hub model's name or a checkpoint file's path: of `name`, else LRMT_COMET_MODEL, else COMET-22."""
    name = name or os.environ.get("LRMT_COMET_MODEL") or DEFAULT_CHECKPOINT
    path = Path(name).expanduser().absolute()
    file = path / "checkpoints" / "model.ckpt" if path.is_dir() else path
    if file.is_file():
        return str(file)
    if path.exists() or name.endswith(".ckpt") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise InputError(f"no COMET checkpoint at {file}; give a hub model or a path to model.ckpt")
    return name


def comet_signature(checkpoint: str) -> str:
    path = Path(checkpoint)
    if path.is_absolute():
        with path.open("rb") as file:
            checkpoint = f"{path.parent.parent.name}@{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    return f"model:{checkpoint}|fp32|version:{PACKAGE.partition('==')[2]}"


class CometScorer:
    """Holds one loaded model until it is closed, or until this process ends."""

    def __init__(self, checkpoint: str) -> None:
        self._checkpoint = checkpoint
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed in `close`)
        self._process = subprocess.Popen(
            # Isolated, so that neither PYTHONPATH nor this file, comet.py, shadows its packages.
            [comet_python(), "-I", Path(__file__).with_name("comet_process.py"), checkpoint],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def score(self, triples: Sequence[Triple]) -> np.ndarray:
        """One score for each triple, on the scale of 0 to 100."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # then there is no reply either
            print(json.dumps(triples), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            status = self._process.wait()
            self._log.seek(0)
            cause = "\n".join(self._log.read().strip().splitlines()[-1:]) or f"exit status {status}"
            raise RunError(f"COMET could not score with {self._checkpoint}: {cause[:400]}")
        scores = 100 * np.array(json.loads(reply), np.float32)
        if not np.isfinite(scores).all():
            raise RunError(f"COMET gave scores that are not numbers with {self._checkpoint}")
        return scores

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._log.close()
