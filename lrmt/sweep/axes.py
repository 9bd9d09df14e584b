"""The axes of a sweep that stand after its cached prefix, as a recipe gives them: hints and retrieval."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from lrmt.config import Config
from lrmt.languages import Language
from lrmt.translators.retrieval import DEFAULT_EMBEDDER, MAX_K, Embedder

T = TypeVar("T")


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[list[T], BeforeValidator(as_list), Field(min_length=1)]
"""A list, one value, or values with commas between them."""


class Hint(Config):
    label: str
    dictionary: str | None = None
    """A CORPUS of words and their translations."""
    draft: str | None = None
    """A run folder, whose winners write the drafts."""

    def draft_for(self, language: Language) -> str:
        return (self.draft or "").replace("{language}", language.code)

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, data: Any) -> Any:
        if isinstance(data, str) and data != "none":
            raise ValueError("a hint is `none`, `{dictionary: CORPUS}` or `{draft: RUN}`")
        data = {} if data == "none" else data
        if not isinstance(data, dict):
            return data
        return {
            "label": " + ".join(key for key in ("dictionary", "draft") if data.get(key)) or "none",
            **data,
        }


class Retrieval(Config):
    by: Literal["bm25", "embeddings"] = "bm25"
    k: Several[Annotated[int, Field(ge=0, le=MAX_K)]] = Field(default=[5])
    embedder: Embedder = Embedder(name=DEFAULT_EMBEDDER)
    corpus: str | None = None
    """The label of the corpus to retrieve from. Default: the first with a direction's two languages."""

    def label_at(self, k: int) -> str:
        means = "BM25" if self.by == "bm25" else self.embedder.name.rstrip("/").rpartition("/")[2]
        return f"top-{k} by {means}" + (f" from {self.corpus}" if self.corpus else "")

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"k": 0} if data == "none" else {"by": data}
        return {"by": "embeddings", **data} if isinstance(data, dict) and "embedder" in data else data


NO_RETRIEVAL = [Retrieval(k=[0])]
