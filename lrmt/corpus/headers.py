"""What a header, or a file's name, says about the text under it."""

import re

from lrmt.languages import MAX_NAME_LENGTH, Language, is_name_for, readings

SOURCE = {"source", "src", "original", "input", "sumber", "asli"}
TARGET = {"target", "tgt", "trg", "translation", "translated", "reference", "ref", "output", "terjemahan"}
TEXT = {"text", "texts", "txt", "sentence", "sentences", "sent", "content", "paragraph", "segment", "phrase"}
TEXT |= {"word", "teks", "kalimat", "kata", "texto", "texte", "frase"}
# Many of these are also some language's code or name.
_BOOKKEEPING = {
    "id",
    "no",
    "nr",
    "num",
    "number",
    "nomor",
    "index",
    "idx",
    "row",
    "line",
    "key",
    "uid",
    "uuid",
}
_BOOKKEEPING |= {"label", "tag", "tags", "topic", "domain", "split", "url", "date", "score", "pos", "len"}
_BOOKKEEPING |= {"note", "notes", "comment", "comments", "reason", "status", "author", "unnamed", "doc"}
_BOOKKEEPING |= {"lang", "language", "script", "length", "count", "audio", "file", "type", "category"}
_FILLERS = SOURCE | TARGET | TEXT | {"bahasa", "basa", "in", "version"}


def parts(header: str) -> list[str]:
    """`srcText`, `src_text` and `Src text` all give src and text."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", header).casefold())


def has_role(header: str, role: set[str]) -> bool:
    """Whether the header is `source`, `src_text` or the like, with no language in it."""
    words = set(parts(header))
    return bool(words & role) and words <= role | TEXT


def is_generic(header: str) -> bool:
    return any(has_role(header, role) for role in (SOURCE, TARGET, TEXT))


def is_bookkeeping(header: str) -> bool:
    words = parts(header)
    return not words or words[0] in ("unnamed", "row") or words[-1] in _BOOKKEEPING or header.isdigit()


def is_label(cell: str) -> bool:
    """A word or two with no punctuation, as headers are."""
    return re.fullmatch(r"[\w()#-]{1,30}(?: [\w()#-]{1,30})?", cell) is not None


def names_language(header: str, language: Language) -> bool:
    return any(is_name_for(spelling, language) for spelling in _spellings(header))


def languages_named(header: str) -> list[Language]:
    return [language for spelling in _spellings(header) for language in readings(spelling)]


def file_names_language(name: str, language: Language) -> bool:
    """By the last mention, so that `corpus.en-jv.jv` is Javanese."""
    for piece in reversed(name.split(".")):
        words = re.split(r"[-_ ]", piece)
        if is_name_for(piece, language):
            return True
        if piece.lower() in ("txt", "dev", "devtest", "test", "train", "valid", "tok", "src", "tgt", "ref"):
            continue
        if readings(piece) and (piece == "id" or not is_bookkeeping(piece)):
            return False
        runs = ("_".join(words[start : start + n]) for n in (1, 2) for start in range(len(words)))
        if any(is_name_for(run, language) for run in runs if run):
            return True
    return False


def _spellings(header: str) -> list[str]:
    """The ways in which `ind_text`, `sentence_eng_Latn` or `Javanese (jv)` can name a language."""
    header = header.strip()
    if not header or len(header) > MAX_NAME_LENGTH or is_generic(header):
        return []
    if header.casefold() in _BOOKKEEPING - {"id", "no", "nr"}:
        return []
    words = re.findall(r"[^\s_\-.:/()\[\]]+", header)
    core = [word for word in words if word.casefold() not in _FILLERS]
    if len(core) < len(words) and core and core[-1].casefold() in _BOOKKEEPING and core[-1] == words[-1]:
        return ["id"] if words[0].casefold() in TEXT and len(core) == 1 and core[0].lower() == "id" else []
    spellings = [header, "_".join(core)]
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", header):
        spellings += [
            part for part in bracketed.groups() if not is_generic(part) and not is_bookkeeping(part)
        ]
    return [spelling for spelling in dict.fromkeys(spellings) if spelling]
