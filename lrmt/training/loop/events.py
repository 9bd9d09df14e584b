"""TensorBoard logs: a file for each checkpoint, since object stores cannot append."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from lrmt.storage import Folder
from lrmt.training.loop.state import Point

TAGS = {
    "loss": "train/loss",
    "learning_rate": "train/learning_rate",
    "dev_loss": "dev/loss",
    "dev_chrf": "dev/chrf",
}


def write_events(folder: Folder, points: Sequence[Point]) -> None:
    """Named after its first step, so that steps which are repeated after a failure are logged once."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    start = time.time() - points[-1].seconds
    with tempfile.TemporaryDirectory(prefix="lrmt-") as scratch:
        file = Path(scratch) / "events"
        writer = RecordWriter(str(file))
        for point in points:
            known = point.model_dump(include=set(TAGS), exclude_none=True)
            values = [Summary.Value(tag=TAGS[key], simple_value=value) for key, value in known.items()]
            event = Event(wall_time=start + point.seconds, step=point.step, summary=Summary(value=values))
            writer.write(event.SerializeToString())
        writer.close()
        folder.write_bytes(f"tensorboard/events.out.tfevents.{points[0].step:010}", file.read_bytes())
