import os
import subprocess
import sys
import sysconfig
import zipfile

from tests.conftest import ROOT
from tests.tiny_models import save_tiny_model


def test_the_wheel_is_whole_and_sweeps_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = (
        file for file in (ROOT / "lrmt").rglob("*") if file.is_file() and "__pycache__" not in file.parts
    )
    assert {file.relative_to(ROOT).as_posix() for file in files} <= packed

    # A home with nothing in it, and a log of every address that any of its Python processes reaches for.
    (tmp_path / "home").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'):\n"
        "        address = arguments[1] if event == 'socket.connect' else arguments\n"
        "        if isinstance(address, tuple):\n"
        f"            print(address[0], file=open({str(tmp_path / 'addresses')!r}, 'a'))\n"
        "            if address[0] not in ('127.0.0.1', '::1', 'localhost'):\n"
        "                raise OSError('not loopback')\n"
        "sys.addaudithook(note)\n"
    )
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment = inherited | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path / "site")}
    small = ["budgets=0,128", "test_sentences=2", "dev_sentences=2", "decoding.max_tokens=2"]
    command = [
        f"{sysconfig.get_path('scripts')}/lrmt",
        "sweep",
        "quickstart",
        f"models={save_tiny_model(tmp_path / 'model')}",
    ]
    result = subprocess.run([*command, *small], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.endswith(f"Report: {tmp_path.resolve()}/runs/quickstart/report.html\n")
    assert "ray" not in result.stderr.lower()
    assert set((tmp_path / "addresses").read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
