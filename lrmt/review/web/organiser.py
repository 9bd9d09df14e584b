"""The organiser's pages: projects, people, rounds, ties, the report and exports."""

import tempfile
from collections import Counter
from pathlib import Path
from sqlite3 import Row
from typing import Any

from fastapi import Response

from lrmt.review import curation, links, people, projects, rating
from lrmt.review.database import NotFoundError
from lrmt.review.export import export, result
from lrmt.review.report import report
from lrmt.review.server import is_local
from lrmt.review.web import circle_organiser, offline
from lrmt.review.web.pages import Pages, Visit
from lrmt.review.web.rendering import download
from lrmt.review.web.visit import as_number

pages = Pages("/organiser")

FORMATS = ("xlsx", "csv", "tsv", "jsonl", "parquet", "tmx")
TIES_A_PAGE = 50


def _qr_code(link: str) -> str:
    import segno

    return segno.make(link).svg_inline(
        omitsize=True, light="#fff", svgclass="qr", title="The link as a QR code"
    )


@pages.page("/")
def home(visit: Visit, link: str = "") -> Response:
    found = visit.db.all("SELECT * FROM projects ORDER BY is_closed, id DESC")
    return visit.show("projects.html", projects=found, link=link, qr=link and _qr_code(link))


@pages.action(home)
def another_device(visit: Visit) -> Response:
    return home(visit, f"{visit.site.url}/organiser/#{links.invite_organiser(visit.db)}")


@pages.action(home)
def dismiss(visit: Visit) -> Response:
    links.dismiss_other_organisers(visit.db, visit.key)
    return visit.go("", "saved")


def _progress(visit: Visit, project: Row) -> dict[str, Any]:
    """For each person how many they have answered, and out of how many."""
    if project["kind"] in projects.CIRCLES:
        return circle_organiser.progress(visit, project)
    if project["kind"] == "rating":
        total = rating.queue(visit.db, project, 0).total
        answers = (
            "ratings JOIN candidates c ON c.id = candidate JOIN items ON items.id = item WHERE project = ?"
        )
    else:
        total = curation.queue(visit.db, project, 0).total
        answers = f"answers JOIN items ON items.id = item WHERE project = ? AND round = {project['round']:d}"
    done = Counter(
        dict(map(tuple, visit.db.all(f"SELECT person, count(*) FROM {answers} GROUP BY 1", project["id"])))
    )
    return {
        "done": done,
        "totals": {person["id"]: total for person in people.people_of(visit.db, project["id"])},
    }


@pages.page("/project/{project_id:row_id}/")
def dashboard(visit: Visit, project_id: int) -> Response:
    project = visit.db.get("projects", project_id)
    return visit.show(
        "project.html",
        project=project,
        people=people.people_of(visit.db, project_id),
        pairs=None if project["kind"] == "rating" else result(visit.db, project),
        formats=FORMATS,
        **_progress(visit, project),
    )


@pages.action(dashboard)
def end_round(visit: Visit, project_id: int) -> Response:
    curation.end_round(visit.db, project_id, visit.number("round"))
    return visit.go(f"project/{project_id}/", "saved")


@pages.action(dashboard)
def upload(visit: Visit, project_id: int) -> Response:
    return offline.receive(visit, visit.db.get("projects", project_id), None, f"project/{project_id}/")


pages.action(dashboard)(circle_organiser.share_out)


@pages.page("/project/{project_id:row_id}/people")
def volunteers(visit: Visit, project_id: int) -> Response:
    found = people.people_of(visit.db, project_id)
    keys = {person["id"]: links.person_key(visit.key, person) for person in found}
    urls = {
        one["id"]: keys[one["id"]] and f"{visit.site.url}/w/{one['slug']}/#{keys[one['id']]}" for one in found
    }
    wanted = visit.request.query_params.get("qr")
    codes = {person: _qr_code(url) for person, url in urls.items() if url and str(person) == wanted}
    project = visit.db.get("projects", project_id)
    return visit.show(
        "people.html",
        project=project,
        people=found,
        urls=urls,
        codes=codes,
        is_local=is_local(visit.site.url),
    )


@pages.action(volunteers)
def invite(visit: Visit, project_id: int) -> Response:
    people.invite(
        visit.db, project_id, visit.text("names").split("\n"), visit.key, visit.text("role") or "both"
    )
    return visit.go(f"project/{project_id}/people", "saved")


@pages.action(volunteers)
def renew(visit: Visit, project_id: int) -> Response:
    people.renew(visit.db, visit.number("person"), visit.text("salt"), visit.key)
    return visit.go(f"project/{project_id}/people#p{visit.number('person')}", "saved")


@pages.action(volunteers)
def revoke(visit: Visit, project_id: int) -> Response:
    people.revoke(visit.db, visit.number("person"))
    return visit.go(f"project/{project_id}/people#p{visit.number('person')}", "saved")


@pages.page("/project/{project_id:row_id}/ties")
def ties(visit: Visit, project_id: int) -> Response:
    project = visit.db.get("projects", project_id)
    if project["round"] != curation.FINISHED:
        raise NotFoundError("Ties are settled when round 3 has ended.")
    tied = [ballot for ballot in curation.ballots(visit.db, project_id) if ballot.is_tied]
    unsettled = [ballot for ballot in tied if not ballot.winner]
    shown = unsettled[:TIES_A_PAGE] or tied[: 20 * TIES_A_PAGE]
    return visit.show("ties.html", project=project, ballots=shown, num_open=len(unsettled))


@pages.action(ties)
def settle(visit: Visit, project_id: int) -> Response:
    names = {name: name.removeprefix("tie-") for name in visit.form if name.startswith("tie-")}
    curation.settle(
        visit.db, project_id, {as_number(item): visit.number(name) for name, item in names.items()}
    )
    return visit.go(f"project/{project_id}/ties", "saved")


@pages.page("/project/{project_id:row_id}/report")
def figures(visit: Visit, project_id: int) -> Response:
    project = visit.db.get("projects", project_id)
    return visit.show("report.html", project=project, tables=report(visit.db, project))


@pages.page("/project/{project_id:row_id}/export")
def exported(visit: Visit, project_id: int) -> Response:
    project, query = visit.db.get("projects", project_id), visit.request.query_params
    if (suffix := query.get("format")) not in FORMATS:
        raise NotFoundError
    with tempfile.TemporaryDirectory() as folder:
        export(visit.db, project, file := Path(folder, f"export.{suffix}"), "answers" in query)
        return download(f"{project['name']}{' answers' * ('answers' in query)}.{suffix}", file.read_bytes())


@pages.page("/project/{project_id:row_id}/settings")
def settings(visit: Visit, project_id: int) -> Response:
    return visit.show("settings.html", project=visit.db.get("projects", project_id))


@pages.action(settings)
def change(visit: Visit, project_id: int) -> Response:
    name, guidelines = visit.text("name"), visit.text("guidelines")
    projects.change_project(visit.db, project_id, name, guidelines, "offensive" in visit.form)
    return visit.go(f"project/{project_id}/settings", "saved")


@pages.action(settings)
def close(visit: Visit, project_id: int) -> Response:
    projects.close_project(visit.db, project_id, bool(visit.number("closed")))
    return visit.go(f"project/{project_id}/settings", "saved")


@pages.action(settings)
def delete(visit: Visit, project_id: int) -> Response:
    projects.delete_project(visit.db, project_id, visit.text("confirmation"))
    return visit.go()
