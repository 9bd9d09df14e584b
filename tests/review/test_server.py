import itertools
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

from lrmt.errors import InputError
from lrmt.review import database
from lrmt.review.database import Database
from tests.review.support import Visitor, server

REVIEWERS, SENTENCES = 50, 4


def test_fifty_reviewers_and_a_killed_server_lose_no_acknowledged_answer(desk):
    rows = [
        ["ind", "one", "two"],
        *([f"Kalimat {n}.", f"Ukara {n}.", f"Tembung {n}."] for n in range(SENTENCES)),
    ]
    project = desk.project("curation", rows, candidates=["one", "two"])
    acknowledged, count, together = set(), itertools.count(1), threading.Barrier(REVIEWERS)

    def visit(link):
        origin = "/".join(link.split("/")[:3])
        return Visitor(httpx.Client(base_url=origin, verify=False, trust_env=False, timeout=120), link)

    def answer_all(person, visitor):
        together.wait(60)
        try:
            home = visitor.get()
            paths = home.tree.xpath("//a[@class='button main']/@href")
            path = paths[0] if paths else None
            while path:
                page, item = visitor.get(path), int(path.rpartition("/")[2])
                choice, text = page.options()[f"Ukara {item - 1}."], f"jawaban {person} {item}"
                response = page.submit("vote", choice=choice, text=text).response
                assert response.status_code == 303
                acknowledged.add((person, item, f"[{choice}]", text))
                if next(count) == REVIEWERS * SENTENCES // 2:
                    process.kill()
                path = response.headers["location"].partition("?")[0].removeprefix(visitor.home)
        except httpx.TransportError:
            return "cut off"
        return "finished"

    def saved():
        return set(desk.rows("SELECT person, item, choices, written FROM answers"))

    with server(desk.folder) as (process, link), ThreadPoolExecutor(REVIEWERS) as pool:
        organiser = visit(link)
        listening = [
            one.laddr.ip for one in psutil.Process(process.pid).net_connections() if one.status == "LISTEN"
        ]
        assert listening == ["127.0.0.1"]
        organiser.get(project + "people").submit("invite", names="\n".join(f"R{n}" for n in range(REVIEWERS)))
        links = organiser.get(project + "people").texts("//*[@class='link']")
        reviewers = list(map(visit, links))
        assert "cut off" in list(pool.map(answer_all, itertools.count(1), reviewers))
        assert process.wait() == -9

    with server(desk.folder) as (process, link), ThreadPoolExecutor(REVIEWERS) as pool:
        assert len(acknowledged) >= REVIEWERS * SENTENCES // 2
        assert acknowledged <= saved() and len(saved()) < REVIEWERS * SENTENCES
        for reviewer in reviewers:
            reviewer.client.base_url = link.partition("/organiser")[0]
        assert set(pool.map(answer_all, itertools.count(1), reviewers)) == {"finished"}
    for visitor in (organiser, *reviewers):
        visitor.client.close()
    assert acknowledged <= saved() and len(saved()) == REVIEWERS * SENTENCES
    assert desk.rows("PRAGMA integrity_check") == [("ok",)]
    log = (desk.folder.parent / "server.log").read_text()
    assert "Traceback" not in log and not any(one.partition("#")[2] in log for one in (link, *links))


def test_behind_a_proxy_links_name_its_address_and_cookies_are_secure(desk, monkeypatch, cli):
    apps, url = [], "https://review.example.org"
    monkeypatch.setattr("uvicorn.Server.run", lambda self, _: apps.append(self.config.app))
    here, elsewhere = cli("review", "--folder", desk.folder, "--port", 0, "--url", url + "/").stdout.split()
    assert here.startswith("http://127.0.0.1:") and elsewhere.startswith(f"{url}/organiser/#")
    another = cli("review", "link", "--folder", desk.folder).stdout.strip()
    assert another.startswith(url) and another != elsewhere
    organiser = Visitor(TestClient(apps[0], base_url=url), another)  # in this process: no socket
    assert [cookie.secure for cookie in organiser.client.cookies.jar] == [True]
    people = organiser.get(desk.project("circle", [["ind"], ["Ya."]]) + "people").submit("invite", names="A")
    assert people.texts("//*[@class='link']")[0].startswith(f"{url}/w/")


def test_a_bad_start_is_one_line(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, message in (
            (["--port", taken.getsockname()[1]], "cannot listen"),
            (["--url", "https://example.org/review"], "no path"),
            (["--run", tmp_path], "not a run folder"),
            (["report", "p"], "not a review folder"),
        ):
            result = cli("review", "--folder", tmp_path / "review", *options)
            assert (result.returncode, result.stderr.count("\n")) == (2, 1) and message in result.stderr
    assert not (tmp_path / "review").exists()


def test_a_database_is_migrated_whole_or_not_at_all_and_a_newer_one_is_refused(circle, monkeypatch):
    desk, known = circle.desk, database.MIGRATIONS
    monkeypatch.setattr(database, "MIGRATIONS", [*known, "ALTER TABLE people ADD town TEXT; nonsense"])
    with pytest.raises(InputError, match="cannot open"):
        Database.open(desk.folder)
    monkeypatch.setattr(database, "MIGRATIONS", [*known, "ALTER TABLE people ADD town TEXT"])
    assert desk.rows("SELECT name, town FROM people LIMIT 1") == [("Tini", None)]
    monkeypatch.undo()
    with pytest.raises(InputError, match=f"has format {len(known) + 1}"):
        Database.open(desk.folder)


def test_another_programs_file_is_left_alone(tmp_path):
    other = sqlite3.connect(file := tmp_path / "review.sqlite")
    other.executescript("CREATE TABLE books (title)")
    other.close()
    for content in (file.read_bytes(), b"no database at all"):
        file.write_bytes(content)
        with pytest.raises(InputError):
            Database.open(tmp_path, create=True)
        assert file.read_bytes() == content


def test_a_full_disk_acknowledges_nothing_and_keeps_the_text(circle, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("lrmt.review.circle.record", fail)
    page = circle.save(circle.tini, 1, text="Aku mangan sega.")
    assert (page.status, page.texts("//textarea[@name='text']")) == (503, ["Aku mangan sega."])
    monkeypatch.undo()
    page.submit("save")
    assert circle.texts()[0] == "Aku mangan sega."
