#!/usr/bin/env python
"""Run Prometheus and Grafana on a Ray head's loopback, with lrmt's panels in Ray's Metrics tab."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CORE_DASHBOARD = "default_grafana_dashboard.json"


def prepare_prometheus(ray_dir: Path, folder: Path, port: int) -> list[str]:
    token_file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", Path.home() / ".ray" / "auth_token"))
    (folder / "ray-token").write_text(os.environ.get("RAY_AUTH_TOKEN") or token_file.read_text())
    (folder / "targets.json").symlink_to(ray_dir / "prom_metrics_service_discovery.json")
    return [
        "prometheus",
        f"--config.file={shutil.copy(HERE / 'prometheus.yml', folder)}",
        f"--storage.tsdb.path={ray_dir / 'lrmt-prometheus'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]


def with_our_panels(core: dict[str, Any]) -> dict[str, Any]:
    """The Metrics tab shows only dashboards that Ray made, so ours go on top of its main one."""
    ours = json.loads((HERE / "sweep.json").read_text())["panels"]
    height = max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in ours)
    for panel in core["panels"]:
        for moved in (panel, *panel.get("panels", ())):
            moved["gridPos"]["y"] += height
    return core | {"panels": ours + core["panels"]}


def prepare_grafana(ray_dir: Path) -> Path:
    """Adds to the files that Ray writes for Grafana, and returns their folder."""
    folder = ray_dir / "session_latest" / "metrics" / "grafana"
    while not (folder.parent / "prometheus" / "prometheus.yml").exists():  # Ray writes this last
        time.sleep(1)
    core, ours = folder / "dashboards" / CORE_DASHBOARD, folder / "dashboards" / "lrmt.json"
    if not ours.exists():
        core.write_text(json.dumps(with_our_panels(json.loads(core.read_text()))))
        shutil.copy(HERE / "serving.json", ours.with_name("lrmt-serving.json"))
        shutil.copy(HERE / "sweep.json", ours)
    return folder


def grafana_command(folder: Path, home: str) -> list[str]:
    settings = {
        "server.http_addr": "127.0.0.1",
        "paths.data": folder / "data",
        "paths.logs": folder / "logs",
        "security.disable_initial_admin_creation": "true",  # everyone is an anonymous viewer
        "analytics.reporting_enabled": "false",
        "analytics.check_for_updates": "false",
        "analytics.check_for_plugin_updates": "false",
    }
    options = [f"cfg:{key}={value}" for key, value in settings.items()]
    return ["grafana", "server", f"--homepath={home}", f"--config={folder / 'grafana.ini'}", *options]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray-dir", type=Path, default=Path("/tmp/ray"), help="Ray's --temp-dir")
    parser.add_argument("--prometheus-port", type=int, default=9090)
    parser.add_argument("--grafana-home", default="/usr/share/grafana")
    parser.add_argument("--no-grafana", action="store_true", help="run Prometheus alone")
    arguments = parser.parse_args()
    for program in ("prometheus", *(() if arguments.no_grafana else ("grafana",))):
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ray_dir = arguments.ray_dir.resolve()
    grafana_folder = prepare_grafana(ray_dir)
    with tempfile.TemporaryDirectory() as private, ExitStack() as running:
        commands = [prepare_prometheus(ray_dir, Path(private), arguments.prometheus_port)]
        if not arguments.no_grafana:
            commands.append(grafana_command(grafana_folder, arguments.grafana_home))
        servers = []
        for command in commands:
            servers.append(running.enter_context(subprocess.Popen(command)))
            running.callback(servers[-1].terminate)
        while all(server.poll() is None for server in servers):
            time.sleep(1)
    return 1


if __name__ == "__main__":
    sys.exit(main())
