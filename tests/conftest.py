import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from lrmt.ray_runtime import start_ray

ROOT = Path(__file__).parent.parent

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker compiles torch again
os.environ.pop("RAY_ADDRESS", None)
# Two test files run at once: idle threads must not spin, and Ray's workers must not wait for the other file.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0", "RAY_worker_niceness": "0"}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora."""
    folder = Path(os.environ.get("LRMT_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real corpora in {folder}; set LRMT_TEST_DATA")
    return folder


@pytest.fixture
def embedded_ray():
    """An embedded Ray, which stays up for the tests that follow."""
    start_ray(num_cpus=2)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: cli("score", a, b) has returncode, stdout and stderr."""
    from lrmt.cli import main

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return subprocess.CompletedProcess(words, ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def lrmt_process():
    """Runs the command line as a process of its own, which costs its start-up."""

    def run(*words, **options):
        command = [sys.executable, "-m", "lrmt", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, **{"timeout": 600} | options)

    return run


@pytest.fixture(scope="session")
def chromium():
    """The path of the system's Chromium."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH; .ci/install-programs installs it")
    return program


@pytest.fixture
def browser(chromium):
    """A Playwright browser that reaches loopback only.

    It lasts one test, because Playwright holds an event loop in the main thread until it stops, and no
    other can run there meanwhile. Start servers in a fixture of wider scope, or one named before this.
    """
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield launched
        launched.close()
