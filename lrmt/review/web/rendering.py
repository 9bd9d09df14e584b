"""Templates into responses."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from lrmt.languages import resolve_language
from lrmt.review import limits, wording
from lrmt.review.entries import VERDICTS
from lrmt.review.report import cell_text

KINDS = {"curation": "Curation", "rating": "Rating", "circle": "Translation circle", "lexicon": "Lexicon"}

_static = b"".join(file.read_bytes() for file in sorted(Path(__file__).with_name("static").iterdir()))
_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"direction": wording.direction, "language": resolve_language, "cell": cell_text}
_templates.globals |= {"limits": limits, "wording": wording, "KINDS": KINDS, "VERDICTS": VERDICTS}
_templates.globals |= {"static_version": hashlib.sha256(_static).hexdigest()[:8], "visit": None}


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(values), status)


def download(name: str, content: bytes) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(
        content, media_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )
