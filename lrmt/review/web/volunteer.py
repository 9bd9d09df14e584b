"""A volunteer's start page, and the pages of curation and rating."""

from fastapi import Response

from lrmt.errors import InputError
from lrmt.review import curation, rating
from lrmt.review.projects import CIRCLES
from lrmt.review.queues import Queue
from lrmt.review.web.circle_volunteer import own_chunks
from lrmt.review.web.pages import Pages, Visit
from lrmt.review.web.visit import as_number

pages = Pages("/w/{slug}")


def _queue(visit: Visit) -> tuple[Queue, str]:
    """With the path that its keys follow."""
    if visit.project["kind"] == "rating":
        return rating.queue(visit.db, visit.project, visit.person["id"]), "rate/"
    return curation.queue(visit.db, visit.project, visit.person["id"]), f"round/{visit.project['round']}/"


def _onwards(visit: Visit, after: int, notice: str) -> Response:
    queue, path = _queue(visit)
    following = queue.next_open(after)
    return visit.go(f"{path}{following}" if following else "", notice)


@pages.page("/")
def home(visit: Visit) -> Response:
    if visit.project["kind"] in CIRCLES:
        return visit.show("home.html", project=visit.project, chunks=own_chunks(visit))
    queue, path = _queue(visit)
    return visit.show("home.html", project=visit.project, queue=queue, path=path)


@pages.page("/round/{round_number:row_id}/{key:row_id}")
def ballot(visit: Visit, round_number: int, key: int) -> Response:
    item, candidates = curation.question(visit.db, visit.person, round_number, key)
    choices, written = curation.saved_answer(visit.db, visit.person, round_number, key)
    answer = {"item": item, "candidates": candidates, "choices": choices, "written": written}
    return visit.show("ballot.html", project=visit.project, queue=_queue(visit)[0], key=key, **answer)


@pages.action(ballot)
def vote(visit: Visit, round_number: int, key: int) -> Response:
    choices, written = [*map(as_number, visit.form.getlist("choice"))], visit.text("text")
    if "skip" in visit.form:
        curation.skip(visit.db, visit.person, round_number, key)
        return _onwards(visit, key, "skipped")
    if choices and "none" in visit.form:
        raise InputError("You picked a translation, and also said that none is good. Keep one of the two.")
    if not (choices or written.strip() or "none" in visit.form):
        raise InputError("Nothing is picked. Make a choice, or skip this sentence.")
    curation.answer(visit.db, visit.person, round_number, key, choices, written)
    return _onwards(visit, key, "saved")


@pages.page("/rate/{key:row_id}")
def scale(visit: Visit, key: int) -> Response:
    question, queue = rating.question(visit.db, visit.person, key), _queue(visit)[0]
    return visit.show(
        "rate.html", project=visit.project, queue=queue, key=key, question=question, scale=rating.SCALE
    )


@pages.action(scale)
def rate(visit: Visit, key: int) -> Response:
    score = None if "skip" in visit.form else visit.number("score")
    rating.rate(visit.db, visit.person, key, score)
    return _onwards(visit, key, "saved" if score else "skipped")
