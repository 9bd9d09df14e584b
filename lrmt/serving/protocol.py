"""LibreTranslate's requests and responses."""

import asyncio
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

MAX_TEXTS = 1000
BODY_SECONDS = 60
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"


class DetectRequest(BaseModel):
    q: str | list[str] = Field(description="One text or several.")
    api_key: str | None = None

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslateRequest(DetectRequest):
    source: str = Field(description="A code of /languages, or `auto`.")
    target: str = Field(description="A code of /languages.")
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, description="Accepted; the lists that come back are empty.")


class Detection(BaseModel):
    confidence: float = Field(ge=0, le=100)
    language: str


class Translated(BaseModel):
    translatedText: str | list[str]
    detectedLanguage: Detection | list[Detection] | None = None
    alternatives: list[str] | list[list[str]] | None = None
    warnings: list[str] | None = Field(
        None, description="Present if a translation was cut short or is empty."
    )


class Listing(BaseModel):
    code: str
    name: str
    targets: list[str]


class ServedModel(BaseModel):
    source: str
    target: str
    run: str
    description: str
    test: dict[str, Any] | None = Field(description="Scores, if they were measured with the served decoding.")
    notes: list[str]


class Error(BaseModel):
    error: str


R = TypeVar("R", bound=DetectRequest)


def request_body(model: type[DetectRequest]) -> dict[str, Any]:
    """For the OpenAPI document, since FastAPI describes either JSON or a form, never both."""
    content = {kind: {"schema": model.model_json_schema()} for kind in (JSON, FORM, MULTIPART)}
    return {"requestBody": {"required": True, "content": content}}


async def read_request(request: Request, model: type[R], max_characters: int) -> R:
    # An escaped character takes up to 12 bytes, in JSON and in a form.
    body = await _body(request, 12 * max_characters + (1 << 16))
    try:
        fields = await _fields(request, body)
    except ValueError:
        raise HTTPException(
            400, "Invalid request: the body is not valid JSON or form data in UTF-8"
        ) from None
    try:
        parsed = model.model_validate(
            {name: value for name, value in fields.items() if value not in (None, "", [])}
        )
    except ValidationError as error:
        first = error.errors()[0]
        problem = "missing" if first["type"] == "missing" else "wrong"
        if first["loc"] == ("format",):
            raise HTTPException(400, f"{fields['format']!s:.80} format is not supported") from None
        raise HTTPException(400, f"Invalid request: {problem} {first['loc'][0]} parameter") from None
    for size, limit in ((len(parsed.texts), MAX_TEXTS), (sum(map(len, parsed.texts)), max_characters)):
        if size > limit:
            raise HTTPException(400, f"Invalid request: request ({size}) exceeds text limit ({limit})")
    return parsed


async def _body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(
        413, f"Invalid request: the body exceeds {max_bytes} bytes", {"Connection": "close"}
    )
    if int(request.headers.get("content-length") or 0) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, "Invalid request: the body came too slowly") from None
    return bytes(body)


async def _fields(request: Request, body: bytes) -> dict[str, Any]:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == JSON or kind.endswith("+json"):
        if not isinstance(fields := from_json(body.decode("utf-8-sig")), dict):
            raise ValueError
        return fields

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    pairs: list[tuple[str, Any]] = parse_qsl(request.scope["query_string"].decode(), errors="strict")
    if kind == MULTIPART:
        pairs += (
            await Request(request.scope, replay).form(max_files=0, max_part_size=len(body))
        ).multi_items()
    else:
        pairs += parse_qsl(body.decode(), keep_blank_values=True, errors="strict")
    texts = [value for name, value in pairs if name == "q"]
    return dict(pairs) | ({"q": texts} if len(texts) > 1 else {})
