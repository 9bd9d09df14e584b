"""A worker whose `phrase` hangs and whose `ibm1` crashes, each with a process of its own below it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lrmt.auto.worker import serve


def work(request):
    if request["recipe"].get("method") == "ibm1":
        Path(sys.argv[1]).with_name("orphan").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        os.kill(os.getpid(), signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    below = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(sys.argv[1]).with_name("temporary").write_text(tempfile.mkdtemp())
    Path(sys.argv[1], str(below.pid)).touch()
    time.sleep(600)


serve(work)
