"""Bytes into lines. Only LF and CRLF end a line."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

import webencodings

from lrmt.corpus.files import File, Location
from lrmt.errors import InputError

BLOCK_BYTES = 1 << 20
MAX_LINE_LENGTH = 1 << 24


def iter_lines(file: Location | IO[bytes]) -> Iterator[str]:
    """Every line, empty ones too. Lines from a pipe come as soon as they are written."""
    if hasattr(file, "read"):
        name = str(getattr(file, "name", "the input"))
        return chain.from_iterable(_split(_decode(file, name, None), name))  # type: ignore[arg-type]
    return chain.from_iterable(line_blocks(File.parse(file)))


def read_lines(file: Location | IO[bytes]) -> list[str]:
    """Every line of a path, a URI or a binary file, empty ones too."""
    return list(iter_lines(file))


def text_blocks(file: File) -> Iterator[str]:
    with file.open() as stream:
        yield from _decode(stream, str(file), file.options.get("encoding"))


def line_blocks(file: File, is_table: bool = False) -> Iterator[list[str]]:
    """The lines, about a megabyte at a time."""
    return _split(text_blocks(file), str(file), is_table)


def _decode(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    # A file is read in full blocks; a pipe gives what it has.
    read = stream.read if stream.seekable() else getattr(stream, "read1", stream.read)
    try:
        blocks, _ = webencodings.iter_decode(
            iter(partial(read, BLOCK_BYTES), b""), encoding or "utf-8", "strict"
        )
        for block in blocks:
            if "\0" in block:
                raise InputError(f"{name} holds NUL bytes: it is not text, or needs #encoding=utf-16le")
            yield block
    except UnicodeDecodeError as error:
        near = bytes(error.object[max(0, error.start - 20) : error.end + 20]).decode("ascii", "replace")
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text (near {near!r}): save it as UTF-8, "
            f"or name its encoding, as in {name}#encoding=windows-1252"
        ) from error
    except LookupError as error:
        raise InputError(f"{name}: unknown encoding '{encoding}'") from error


def _split(blocks: Iterator[str], name: str, is_table: bool = False) -> Iterator[list[str]]:
    rest, has_line_feed = "", False
    for block in blocks:
        text = rest + block
        lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
        rest = lines.pop()
        if len(rest) > MAX_LINE_LENGTH:
            raise InputError(f"{name} has a line of more than {MAX_LINE_LENGTH:,} characters")
        if lines:
            has_line_feed = True
            yield lines
    if not has_line_feed and is_table:  # Excel's Macintosh format; no table is one line long
        yield rest.removesuffix("\r").split("\r")
    elif not has_line_feed and rest.count("\r") > 1:
        raise InputError(f"{name} ends its lines with CR alone (Macintosh format): save it with LF or CRLF")
    elif rest:
        yield [rest]
