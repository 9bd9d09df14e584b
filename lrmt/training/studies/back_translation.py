"""Back-translation: real target sentences, with sources that a backward translator writes."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lrmt.corpus.pairs import Pairs
from lrmt.errors import RunError
from lrmt.languages import Language
from lrmt.storage import Folder, fingerprint
from lrmt.translators.stage import translate_rows
from lrmt.workbench.systems import System

BATCH_SIZE = 1024
COLUMNS = ["text", "hypothesis", "finish_reason"]


def back_translate(
    texts: Sequence[str],
    language: Language,
    into: Language,
    backward: System,
    store: Folder,
    replicas: int | None = None,
) -> Pairs:
    """Pairs from `into` to `language`. Finished batches are kept in `store`, and not translated again."""
    done: dict[str, tuple[str, str]] = {}

    def take(rows: pa.Table) -> None:
        done.update(
            (row["text"], (row["hypothesis"].strip(), row["finish_reason"])) for row in rows.to_pylist()
        )

    for name in store.names():
        take(store.read_table(name, COLUMNS))
    missing = [text for text in texts if text not in done]
    rows = pa.table({"text": missing, "target": [into.code] * len(missing)})
    pool, error = backward.replicas(replicas, len(missing)), None
    with tqdm(desc="Back-translating", total=len(missing), delay=2, leave=False, disable=None) as bar:
        for batch in translate_rows(
            rows, backward.spec, backward.folder, language, [into], pool, None, BATCH_SIZE
        ):
            bar.update(len(batch))
            error = error or next(iter(batch.filter(pc.field("is_retryable"))["error"].to_pylist()), None)
            if final := batch.filter(~pc.field("is_retryable")).select(COLUMNS):
                store.write_table(f"{fingerprint(final['text'].to_pylist())}.parquet", final)
                take(final)
    if failed := sum(text not in done for text in texts):
        raise RunError(f"{failed:,} back-translations failed ({error}); the same command tries them again")
    flaws = {text: _flaw(*done[text]) for text in texts}
    kept = [text for text in texts if not flaws[text]]
    return Pairs([done[text][0] for text in kept], kept, Counter(filter(None, flaws.values())))


def _flaw(hypothesis: str, finish_reason: str) -> str | None:
    return {"error": "failed", "length": "cut short"}.get(finish_reason, None if hypothesis else "empty")
