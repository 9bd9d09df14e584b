"""Wall time and peak memory of every feature, on a small input and on one ten times the usual size.

Each case is a new process, start-up included: the command line, a Python program, or `ray job submit` to a
head on loopback, whose own memory then counts. A server's case also holds its callers' requests over HTTP.
By default a slow feature takes each size through one interface; --all takes each through every one.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from feature_inputs import SIZES, TOP_BUDGET, write_inputs, write_models
from feature_table import FEATURES, Feature
from process_tree import PeakMemory

from tests.cluster.local_cluster import PATIENCE_SECONDS, LocalCluster, Process, wait_for

BY_NAME = {feature.name: feature for feature in FEATURES}


@dataclass(frozen=True)
class Result:
    feature: str
    size: str
    interface: str
    seconds: float | None = None
    peak_mib: int | None = None
    note: str = ""
    has_failed: bool = False

    def __str__(self) -> str:
        figures = f"{self.seconds:.1f} s, {self.peak_mib:,} MiB" if self.seconds is not None else ""
        return "; ".join(filter(None, [figures, self.note]))


class Bench:
    def __init__(self, folder: Path, ending: ExitStack) -> None:
        self.folder, self._ending = folder, ending

    @cached_property
    def cluster(self) -> LocalCluster:
        cluster = self._ending.enter_context(LocalCluster(LRMT_CACHE=str(self.folder / "cache")))
        cluster.start_head()
        return cluster

    def measure(self, feature: Feature, size: str, interface: str) -> Result:
        out = self.folder / size / f"{feature.name}.{interface}"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        command = self._command(feature, interface, _Places(self, size, out=out / "out"))
        heads = [self.cluster.head.pid] if interface == "job" else []
        began, note = time.perf_counter(), ""
        process = self.cluster.submit("--", *command) if heads else Process(command, out, None)
        try:
            with PeakMemory(process.pid, *heads) as memory:
                if feature.visit:
                    address = wait_for(lambda: re.search(r"http://127\S+", process.output()), process)[0]
                    note = f"ready in {time.perf_counter() - began:.1f} s, "
                    note += feature.visit(address, self.folder / size)
                    process.terminate()
                status = process.wait(PATIENCE_SECONDS)
                seconds = round(time.perf_counter() - began, 2)
        finally:
            process.kill_family()
        (out / "log").write_text(process.output())
        if has_failed := status != 0 and not feature.visit:
            print(process.output()[-2000:], file=sys.stderr)
            note = f"FAILED with exit status {status}"
        else:
            (out / "done").touch()
        return Result(feature.name, size, interface, seconds, memory.bytes >> 20, note, has_failed)

    def _command(self, feature: Feature, interface: str, places: "_Places") -> list[str]:
        if interface == "python":
            return [sys.executable, "-u", "-c", f"import lrmt; {feature.python.format_map(places)}"]
        words = [word.format_map(places) for word in feature.command.split()]
        if interface == "cli":
            return [sys.executable, "-m", "lrmt", *words]
        return [*f"jobs/{feature.job}".split(), *words[feature.job_skips :]]

    def output_of(self, name: str, size: str) -> Path:
        """Made now, untimed, if no earlier case has."""
        if done := next((self.folder / size).glob(f"{name}.*/done"), None):
            return done.with_name("out")
        if self.measure(BY_NAME[name], size, "cli").has_failed:
            raise RuntimeError(f"it needs {name}, which failed")
        return self.output_of(name, size)


class _Places(dict):
    """What the names in braces stand for, each made when it is first needed."""

    def __init__(self, bench: Bench, size: str, out: Path) -> None:
        super().__init__(out=out, top_budget=TOP_BUDGET[size])
        self.bench, self.size = bench, size

    def __missing__(self, name: str) -> Path:
        inputs, models = self.bench.folder / self.size, self.bench.folder / "models"
        if name in BY_NAME:
            return shutil.copytree(self.bench.output_of(name, self.size), self["out"].with_name(name))
        if name in ("chat", "nllb"):
            if not models.exists():
                write_models(models)
            return models / name
        if not (inputs / "pairs.csv").exists():
            write_inputs(inputs, self.size)
        return next(file for file in inputs.glob(f"{name.replace('_', '.')}*") if file.is_file())


def cases(arguments: argparse.Namespace) -> list[tuple[Feature, str, str]]:
    """Jobs come last, so that the head takes nothing from the others."""
    chosen = [
        (feature, size, interface)
        for feature in FEATURES
        for size in arguments.sizes
        for interface in feature.interfaces()
        if feature.name in (arguments.only or BY_NAME) and interface in arguments.interfaces
        if interface in getattr(feature, size) or (arguments.all and getattr(feature, size))
    ]
    return sorted(chosen, key=lambda case: case[2] == "job")


def markdown(results: list[Result]) -> str:
    lines = ["| Feature | " + " | ".join(size.capitalize() for size in SIZES) + " |", "|---|---|---|"]
    for name in dict.fromkeys(result.feature for result in results):
        cells = (
            "<br>".join(
                f"{one.interface}: {one}" for one in results if (one.feature, one.size) == (name, size)
            )
            for size in SIZES
        )
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", action="extend", choices=BY_NAME, metavar="NAME")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--interfaces", nargs="+", choices=(known := ["cli", "python", "job"]), default=known)
    parser.add_argument("--all", action="store_true", help="every interface at both sizes")
    parser.add_argument("--minutes", type=float, help="start no case after this long")
    parser.add_argument("--folder", type=Path, help="keep inputs, outputs and logs here, and reuse them")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    arguments, results, began = parser.parse_args(), [], time.monotonic()
    with ExitStack() as ending:
        folder = arguments.folder or Path(ending.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(folder.resolve(), ending)
        for feature, size, interface in cases(arguments):
            case = feature.name, size, interface
            try:
                is_late = arguments.minutes and time.monotonic() - began > 60 * arguments.minutes
                results.append(
                    Result(*case, note="not run") if is_late else bench.measure(feature, size, interface)
                )
            except Exception as error:  # one case must not cost the others
                results.append(Result(*case, note=f"FAILED: {error!r:.300}", has_failed=True))
            print("{:<18} {:<6} {:<7}".format(*case), results[-1], flush=True)
    print(f"\n{markdown(results)}\n\n{(time.monotonic() - began) / 60:.1f} minutes in all")
    if arguments.json:
        print(json.dumps([asdict(result) for result in results]))
    sys.exit(any(result.has_failed for result in results))


if __name__ == "__main__":
    main()
