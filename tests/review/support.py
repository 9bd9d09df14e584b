"""A server, and visitors who use its forms as a browser without JavaScript does."""

import io
import subprocess
import sys
from contextlib import contextmanager

import lxml.html
import openpyxl
from fastapi.testclient import TestClient

from lrmt.review.database import Database
from lrmt.review.entries import entries
from lrmt.review.importing import import_review_workbook
from lrmt.review.projects import create_review
from lrmt.review.server import organiser_link
from lrmt.review.web.app import create_app
from lrmt.review.web.pages import Site

URL = "http://127.0.0.1:8765"
SOURCES = ["Saya makan nasi.", "Dia pergi ke pasar.", "Hujan turun deras sekali.", "Kami belum tidur."]


class Visitor:
    def __init__(self, client, link):
        self.client, self.link = client, link
        self.home = "/" + link.partition("#")[0].split("/", 3)[3]
        self.get(self.home).submit("enter", link=link)

    def get(self, path=""):
        return Page(self, self.client.get(path if path.startswith("/") else self.home + path))


class Page:
    def __init__(self, visitor, response):
        self.visitor, self.response, self.status = visitor, response, response.status_code
        self.path = response.url.path
        if "html" in response.headers.get("content-type", ""):
            self.tree = lxml.html.fromstring(response.text)
            self.text = " ".join(self.tree.text_content().split())

    def texts(self, xpath):
        return [node.text_content().strip() for node in self.tree.xpath(xpath)]

    @property
    def error(self):
        return "".join(self.texts("//*[@role='alert']"))

    def follow(self, label):
        link = self.tree.xpath("//a[contains(normalize-space(), $label)]", label=label)[0]
        return self.visitor.get(str(self.response.url.join(link.get("href")).raw_path, "ascii"))

    def options(self):
        labels = self.tree.xpath("//label[input[@name='choice']]")
        return {label.text_content().strip(): label[0].get("value") for label in labels}

    def submit(self, action, file=None, index=0, **fields):
        form = [form for form in self.tree.forms if form.fields.get("do") == action][index]
        values = {}
        for name, value in form.form_values():
            values.setdefault(name, []).append(value.removeprefix("\n"))
        values |= {name.replace("__", "-"): value for name, value in fields.items()}
        response = self.visitor.client.post(form.action, data=values, files=file and {"file": file})
        return Page(self.visitor, response)


class Desk:
    """A review folder and its app, in this process."""

    def __init__(self, folder, runs=()):
        self.folder = folder
        with Database.open(folder, create=True) as db:
            self.app = create_app(Site(db.path, URL, [*map(str, runs)]))
        self.organiser = self.visitor(organiser_link(folder))

    def visitor(self, link):
        return Visitor(TestClient(self.app, base_url=URL), link)

    def project(self, kind, rows, name="p", **settings):
        corpus = self.folder / f"{name}.xlsx"
        corpus.write_bytes(workbook(rows))
        create_review(
            self.folder, corpus, name=name, kind=kind, **{"source": "ind", "target": "jav"} | settings
        )
        return self.organiser.get().follow(name).path

    def invite(self, project, *names):
        page = self.organiser.get(project + "people").submit("invite", names="\n".join(names))
        return [self.visitor(link) for link in page.texts("//*[@class='link']")[-len(names) :]]

    def rows(self, sql):
        with Database.open(self.folder) as db:
            return [tuple(row) for row in db.all(sql)]


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if isinstance(cell.value, str)):
        cell.data_type = "s"
    book.save(content)
    return content.getvalue()


def rows_of(content):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).worksheets[-1]
    return [[cell or "" for cell in row] for row in sheet.values]


@contextmanager
def server(folder, *options):
    """`lrmt review` as a process: gives it, and the link that it printed."""
    command = [sys.executable, "-m", "lrmt", "review", "--folder", folder, "--port", "0", *options]
    with (folder.parent / "server.log").open("a") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
    with process:
        try:
            link = process.stdout.readline().strip()
            assert link, (folder.parent / "server.log").read_text()
            yield process, link
        finally:
            process.kill()


class Circle:
    """One chunk of SOURCES, which Tini translates and Eko evaluates. Rani is spare."""

    def __init__(self, desk, rows=(["ind"], *([source] for source in SOURCES)), kind="circle", **settings):
        self.desk, self.organiser = desk, desk.organiser
        self.project = desk.project(kind, rows, **settings)
        self.tini, self.eko, self.rani = desk.invite(self.project, "Tini", "Eko", "Rani")
        self.chunk().submit("assign", translator=1, evaluator=2)

    def chunk(self):
        return self.organiser.get("chunk/1/")

    def save(self, visitor, number, **fields):
        return visitor.get(f"chunk/1/{number}").submit("save", **fields)

    def hand_in(self, visitor):
        return visitor.get("chunk/1/").submit("hand_in")

    def translate_all(self):
        for number in range(1, len(SOURCES) + 1):
            self.save(self.tini, number, text=f"ukara kaping {number}")
        self.hand_in(self.tini)

    def download(self, visitor):
        return rows_of(visitor.get("chunk/1/workbook").response.content)

    def take_in(self, rows):
        (file := self.desk.folder / "back.xlsx").write_bytes(workbook(rows))
        return import_review_workbook(self.desk.folder, "p", file)

    def work(self, step="translate"):
        with Database.open(self.desk.folder) as db:
            return [entry.work(step) for entry in entries(db, "chunk", 1)]

    def texts(self, step="translate"):
        return [work.text for work in self.work(step)]
