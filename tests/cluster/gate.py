"""Holds replicas at their commits and trainers after a checkpoint, for a test to strike at a known moment.

Ray runs `install` in each worker. Test and workers talk through the files of one folder.
"""

import json
import os
import signal
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

FOLDER = "LRMT_TEST_GATE"


class Gate:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    @property
    def runtime_env(self):
        return {"worker_process_setup_hook": f"{__name__}.install", "env_vars": {FOLDER: str(self.folder)}}

    def admit(self, commits, then_die=False):
        for _ in range(commits):
            self.note("fatal-ticket" if then_die else "ticket")

    def open(self):
        self.note("open")

    def crash_every_load(self):
        self.note("crash")

    def note(self, kind, value=None):
        draft = self.folder / uuid.uuid4().hex
        draft.write_text(json.dumps(value))
        return draft.rename(draft.with_suffix(f".{kind}"))

    def notes(self, kind):
        values = []
        for file in self.folder.glob(f"*.{kind}"):
            with suppress(FileNotFoundError):
                values.append(json.loads(file.read_text()))
        return values

    def held(self):
        """The process id and the node id of each live replica that waits to commit."""
        return [(pid, node) for pid, node in self.notes("held") if is_running(pid)]

    def take_turn(self):
        """Waits, and returns whether the caller is to die once it has committed."""
        import ray

        held = self.note("held", [os.getpid(), ray.get_runtime_context().get_node_id()])
        while not self.notes("open"):
            for ticket in self.folder.glob("*ticket"):
                with suppress(FileNotFoundError):
                    ticket.unlink()
                    held.unlink()
                    return ticket.suffix == ".fatal-ticket"
            time.sleep(0.05)
        held.unlink()
        return False


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def install():
    from lrmt.runs.folder import Run
    from lrmt.storage import Folder
    from lrmt.training.loop.state import STATE
    from lrmt.translators.setup import Setup

    gate, commit, load, write_json = Gate(os.environ[FOLDER]), Run.commit, Setup.load, Folder.write_json

    def gated_commit(run, rows):
        is_fatal = gate.take_turn()
        files = commit(run, rows)
        gate.note("commit", rows["cell"][0].as_py())
        if is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return files

    def noted_load(*arguments, **options):
        gate.note("load")
        if gate.notes("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        return load(*arguments, **options)

    def gated_write(folder, name, *arguments, **options):
        write_json(folder, name, *arguments, **options)
        if name == STATE:
            gate.take_turn()

    Run.commit, Setup.load, Folder.write_json = gated_commit, noted_load, gated_write
