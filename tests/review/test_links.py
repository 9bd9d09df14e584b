import csv
import io
import re
import time

import openpyxl
import pytest

from lrmt.review.server import organiser_link
from lrmt.review.web import circle_organiser, circle_volunteer, creation, organiser, volunteer
from tests.review.support import SOURCES, Circle

HOSTILE = "</textarea><script>alert(1)</script>\"'{{ 7*7 }}"


def paths(*modules, slug=""):
    values = {"slug": slug, "step": "translate", "form": "print"}
    for route in (route for module in modules for route in module.pages.router.routes):
        yield route.path_format.format_map(dict.fromkeys(route.param_convertors, 1) | values)


def own_paths(visitor):
    return paths(volunteer, circle_volunteer, slug=visitor.home.split("/")[2])


def test_a_link_opens_no_other_persons_page_and_none_of_the_organisers(circle):
    key = circle.rani.link.partition("#")[2]
    name = next(iter(circle.organiser.client.cookies.keys()))
    circle.rani.client.headers["cookie"] = f"key={key}; {name}={key}"
    for path in (*paths(creation, organiser, circle_organiser), *own_paths(circle.tini)):
        assert circle.rani.get(path).status == 403, path
        assert circle.rani.client.post(path, data={"do": "enter", "link": key}).status_code == 403, path
    assert [path for path in own_paths(circle.rani) if circle.rani.get(path).status != 404] == [
        circle.rani.home
    ]


def test_a_link_reaches_no_other_project(desk):
    rows = [["ind", "system"], [SOURCES[0], "rahasia"]]
    desk.project("curation", rows, "first")
    ((secret,),) = desk.rows("SELECT id FROM candidates")
    (curator,) = desk.invite(desk.project("curation", [rows[0], [SOURCES[1], "a"]], "second"), "A")
    (rater,) = desk.invite(desk.project("rating", [rows[0], [SOURCES[1], "a"]], "third"), "A")
    assert curator.get("round/1/1").status == rater.get(f"rate/{secret}").status == 404
    assert curator.get("round/1/2").submit("vote", choice=secret).status == 400
    assert [curator.get(f"round/1/{'9' * digits}").status for digits in (18, 19, 5000)] == [404] * 3


def test_nobody_sees_another_name_or_note(circle):
    circle.save(circle.tini, 1, text="siji", note="Tini wrote this")
    assert circle.eko.get("chunk/1/1").status == 400  # not before it is handed in
    circle.chunk().submit("assign", translator=3)
    for visitor, others in ((circle.rani, "Tini|Eko"), (circle.eko, "Tini|Rani")):
        pages = [visitor.get(path) for path in own_paths(visitor) if not path.endswith("workbook")]
        shown = "".join(page.response.text for page in pages) + str(circle.download(visitor))
        assert "siji" in shown and not re.search(others, shown)
        circle.chunk().submit("move", step="evaluate")
    assert "Tini wrote this" in circle.chunk().text


def test_a_revoked_or_replaced_link_stops_at_once_and_the_work_stays(circle):
    circle.save(circle.tini, 1, text="siji")
    page, people = circle.tini.get("chunk/1/2"), circle.organiser.get(circle.project + "people")
    people.submit("revoke")
    refused = page.submit("save", text="loro")
    assert (refused.status, refused.texts("//textarea")) == (403, ["loro"])
    assert circle.desk.visitor(circle.tini.link).get().status == 403
    assert (
        circle.texts()[:2] == ["siji", ""]
        and "needs a translator" in circle.organiser.get(circle.project).text
    )

    first, again = (people.submit("renew", index=1).texts("//*[@class='link']")[0] for _ in range(2))
    assert first == again != circle.eko.link
    assert circle.eko.get().status == 403 and "Evaluate chunk 1" in circle.desk.visitor(first).get().text


def test_the_database_and_the_addresses_hold_no_key(circle):
    visitors = (circle.organiser, circle.tini, circle.eko)
    keys = [one.link.partition("#")[2] for one in visitors] + [
        next(iter(one.client.cookies.values())) for one in visitors
    ]
    stored = b"".join(file.read_bytes() for file in circle.desk.folder.glob("review.sqlite*"))
    assert not any(key.encode() in stored for key in keys)
    assert (circle.desk.folder / "review.sqlite").stat().st_mode & 0o077 == 0
    for path in own_paths(circle.tini):
        response = circle.tini.get(path).response
        assert not any(key in response.text for key in keys)
        assert (
            response.headers["referrer-policy"] == "no-referrer"
            and response.headers["cache-control"] == "no-store"
        )
        assert re.fullmatch(
            r"default-src 'none'(; [\w-]+ '(self|none)')+", response.headers["content-security-policy"]
        )
    elsewhere = circle.desk.visitor(organiser_link(circle.desk.folder))
    assert not elsewhere.get(circle.project + "people").texts("//*[@class='link']")


def test_the_organisers_link_expires_and_other_devices_can_be_shut_out(desk, monkeypatch):
    second, later = desk.visitor(desk.organiser.link), time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (desk.visitor(desk.organiser.link).get().status, second.get().status) == (403, 200)
    desk.organiser.get().submit("dismiss")
    assert (second.get().status, desk.organiser.get().status) == (403, 200)
    assert desk.organiser.get().submit("forget").status == 403


def test_a_form_without_its_token_saves_nothing(circle):
    page = circle.save(circle.tini, 1, text="siji", token="é")
    assert page.status == 400 and circle.texts()[0] == ""
    page.submit("save")
    assert circle.texts()[0] == "siji"


def test_an_offensive_project_shows_nothing_before_the_warning(desk):
    circle = Circle(desk, offensive=True, guidelines="Keep the insults.")
    for path in own_paths(circle.tini):
        text = circle.tini.get(path).text
        assert "offensive language" in text and SOURCES[0] not in text and "Keep the" not in text
    assert "You have left" in circle.eko.get().submit("leave").text
    assert "Keep the insults." in circle.tini.get().submit("join").text
    assert circle.save(circle.tini, 1, skip="").path.endswith("/2")
    assert desk.rows("SELECT translator, evaluator FROM chunks") == [(1, None)]


@pytest.mark.parametrize("text", [HOSTILE, "=1+1"])
def test_text_stays_text_on_every_page_and_in_every_export(desk, text):
    circle = Circle(desk, [["ind"], [text]], guidelines=text)
    desk.invite(circle.project, text)
    desk.organiser.get(circle.project + "settings").submit("change", name=text)
    circle.save(circle.tini, 1, text=text, note=text)
    pages = [circle.tini.get(path) for path in own_paths(circle.tini) if not path.endswith("workbook")]
    assert circle.tini.get("chunk/1/1").texts("//textarea") == [text, text]
    circle.chunk().submit("decide", verdict__1="own", text__1=text, note__1=text)
    for page in pages + [desk.organiser.get(path) for path in paths(organiser, circle_organiser)]:
        assert page.texts("//script") == [""]
    for query in ("", "&answers"):
        content = desk.organiser.get(f"{circle.project}export?format=xlsx{query}").response.content
        cells = [
            cell for row in openpyxl.load_workbook(io.BytesIO(content)).active for cell in row if cell.value
        ]
        assert {cell.data_type for cell in cells} == {"s"} and text in [cell.value for cell in cells]
        table = desk.organiser.get(f"{circle.project}export?format=csv{query}").response.text
        assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(table)) for cell in row)
