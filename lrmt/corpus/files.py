"""The files that a CORPUS string names, and their bytes."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from lrmt.errors import InputError, suggest

Location = str | os.PathLike[str]
COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".xz": lzma, ".bz2": bz2}

_OPTIONS: dict[str, tuple[str, ...]] = {
    "encoding": (),
    "sheet": (),
    "separator": (),
    "header": ("yes", "no"),
    "quotes": ("yes", "no"),
}


@dataclass(frozen=True)
class File:
    """A local path or a URI, with the options written after it as `#key=value`."""

    location: str
    options: dict[str, str] = field(default_factory=dict)
    opener: Callable[[], IO[bytes]] | None = None
    """Gives the bytes, where they do not come from `location`."""

    @classmethod
    def parse(cls, location: Location) -> "File":
        text, options = os.fspath(location), {}
        while not os.path.lexists(text) and (option := re.fullmatch(r"(.+)#(\w+)=([^/]*)", text)):
            text, key, value = option.groups()
            if key not in _OPTIONS:
                raise InputError(f"{text}: unknown option #{key}; {suggest(key, _OPTIONS)}")
            if _OPTIONS[key] and value not in _OPTIONS[key]:
                raise InputError(f"{text}: #{key} is {' or '.join(_OPTIONS[key])}, not '{value}'")
            options[key] = value
        return cls(text, options)

    def __str__(self) -> str:
        """Without the passwords and signatures that a URI can hold."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.location) if self.is_uri else self.location

    @property
    def is_uri(self) -> bool:
        return "://" in self.location

    @property
    def is_web(self) -> bool:
        return self.location.startswith(("http://", "https://"))

    @property
    def is_pipe(self) -> bool:
        return not self.is_uri and self.exists() and not Path(self.location).expanduser().is_file()

    @property
    def compression(self) -> str:
        suffix = Path(str(self)).suffix.lower()
        return suffix if suffix in COMPRESSIONS else ""

    @property
    def name(self) -> str:
        """The last part of the path, without `.gz`."""
        return Path(str(self)).stem if self.compression else Path(str(self)).name

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def exists(self) -> bool:
        if not self.is_uri:
            path = os.path.expanduser(self.location)  # noqa: PTH111  these never raise on an odd name
            return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112
        if self.is_web:
            return True  # only asking would tell
        from lrmt.storage import locate

        filesystem, path = locate(self.location)
        return filesystem.get_file_info(path).is_file

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The uncompressed bytes."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_raw())
                if self.compression:
                    stream = stack.enter_context(COMPRESSIONS[self.compression].open(stream))
                yield stream
        except FileNotFoundError as error:
            raise InputError(f"no such file: {self}") from error
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"cannot read {self}: {getattr(error, 'strerror', None) or error}") from error

    def _open_raw(self) -> IO[bytes]:
        if self.opener:
            return self.opener()
        if self.is_web:
            from lrmt.corpus.download import open_url

            return open_url(self.location)
        if self.is_uri:
            from lrmt.storage import locate

            filesystem, path = locate(self.location)
            return io.BufferedReader(filesystem.open_input_file(path))
        return Path(self.location).expanduser().open("rb")


def files_of(corpus: Location) -> list[File]:
    """One file, or the two of `a.ind,a.jav`. A comma may also be part of a name."""
    text = os.fspath(corpus)
    if not text.strip():
        raise InputError("the name of the corpus is empty")
    cuts = [comma.start() for comma in re.finditer(r"(?<!#separator=),", text)]
    if not cuts or (text.count("://") < 2 and File.parse(text).exists()):
        return [File.parse(text)]
    choices = [[File.parse(text[:cut].strip()), File.parse(text[cut + 1 :].strip())] for cut in cuts]
    return max(choices, key=lambda files: sum(file.exists() for file in files))
