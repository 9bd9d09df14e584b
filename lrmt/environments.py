"""Virtual environments for packages that cannot share lrmt's own."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from lrmt.errors import RunError
from lrmt.storage import cache_dir, fingerprint


def ensure_environment(name: str, *pip_commands: Sequence[str]) -> Path:
    """The Python of a cached environment, made on first use by running pip with each command's words."""
    home = cache_dir() / "environments" / f"{name}-{fingerprint(sys.version, pip_commands)[:8]}"
    python = home / "bin" / "python"
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not (home / "ready").exists():
            print(f"Setting up the {name} environment in {home} (once)", file=sys.stderr)
            _run(name, [sys.executable, "-m", "venv", "--clear", str(home)])
            for words in pip_commands:
                _run(name, [str(python), "-m", "pip", *words])
            (home / "ready").touch()
    return python


def _run(name: str, command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RunError(f"could not set up the {name} environment: {' '.join(result.stderr.split())[-600:]}")
