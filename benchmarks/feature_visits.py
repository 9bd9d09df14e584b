"""What features.py asks of the two servers over HTTP. Each visit returns its own figures in words."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx

from tests.review.support import Visitor

CLIENTS, LINES_A_REQUEST, SAVES = 8, 10, 30


def translate_lines(address: str, inputs: Path) -> str:
    lines = (inputs / "lines.ind").read_text(encoding="utf-8").split("\n")[:-1]

    def ask(start: int) -> int:
        body = {"q": lines[start : start + LINES_A_REQUEST], "source": "id", "target": "jv"}
        return len(client.post("/translate", json=body).raise_for_status().json()["translatedText"])

    with _client(address) as client, ThreadPoolExecutor(CLIENTS) as callers:
        began = time.perf_counter()
        answered = sum(callers.map(ask, range(0, len(lines), LINES_A_REQUEST)))
        return f"{answered / (time.perf_counter() - began):,.0f} lines a second"


def work_in_circle(link: str, _: Path) -> str:
    """The organiser hands out a chunk, a volunteer translates in it, and the organiser reads the report."""
    seconds: dict[str, list[float]] = {}

    def timed(name, step, *arguments, **fields):
        began, page = time.perf_counter(), step(*arguments, **fields)
        seconds.setdefault(name, []).append(time.perf_counter() - began)
        if page.status != 200:
            raise RuntimeError(f"{page.path} answered {page.status}: {page.error}")
        return page

    origin = "/".join(link.split("/")[:3])
    with _client(origin) as own, _client(origin) as phone:
        organiser = Visitor(own, link)
        project = timed("project page", organiser.get().follow, "circle").path
        people = organiser.get(project + "people").submit("invite", names="A\nB")
        organiser.get("chunk/1/").submit("assign", translator=1, evaluator=2)
        volunteer = Visitor(phone, people.texts("//*[@class='link']")[0])
        for number in range(1, SAVES + 1):
            timed("a save", volunteer.get(f"chunk/1/{number}").submit, "save", text=f"Kalimat {number}.")
        timed("report", organiser.get, project + "report")
    return ", ".join(f"{name} {1000 * median(each):,.0f} ms" for name, each in seconds.items())


def _client(origin: str) -> httpx.Client:
    return httpx.Client(base_url=origin, follow_redirects=True, trust_env=False, timeout=300)
