"""Where the benchmarks find real corpora."""

import os
from pathlib import Path

DATA = Path(os.environ.get("LRMT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
