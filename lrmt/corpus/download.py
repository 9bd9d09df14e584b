"""Files on the web, kept in the cache: whole, or block by block as a reader comes to them."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lrmt.corpus.files import File
from lrmt.errors import InputError, RunError
from lrmt.storage import Folder

if TYPE_CHECKING:
    import requests

BLOCK_BYTES = 1 << 22
NUM_RETRIES = 3
TIMEOUT_SECONDS = 30


class NotFoundError(InputError):
    """The server has no such file."""


def hub_endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def mirrored(url: str) -> str:
    """With LRMT_MIRROR set, `https://host/path` is asked of `$LRMT_MIRROR/host/path`."""
    mirror = os.environ.get("LRMT_MIRROR")
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


@contextmanager
def get(url: str, headers: dict[str, str] | None = None) -> Iterator["requests.Response"]:
    """A successful answer whose body is still to come. Passing faults are retried."""
    import requests
    from urllib3.util import Retry

    headers = {"Accept-Encoding": "identity", **(headers or {})}
    if is_hub := url.startswith(f"{hub_endpoint()}/"):
        from huggingface_hub import get_token

        # requests drops this header when the hub redirects to another host.
        headers |= {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}
    statuses = (429, 500, 502, 503, 504)
    retry = Retry(NUM_RETRIES, backoff_factor=0.5, status_forcelist=statuses, raise_on_status=False)
    shown = File(url)
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
            response = session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
            with response:
                status = response.status_code
                is_gated = response.headers.get("X-Error-Code") == "GatedRepo"
                if is_gated:
                    raise InputError(
                        f"this set is gated: accept its terms at {str(shown).partition('/resolve/')[0]}, "
                        "then run `hf auth login` or set HF_TOKEN"
                    )
                if status == 404 or (is_hub and status == 401):  # the hub's answer for an unknown set
                    raise NotFoundError(f"{shown} was not found (HTTP {status})")
                if not response.ok:
                    raise (RunError if status in statuses else InputError)(f"{shown} answers HTTP {status}")
                yield response
    except requests.RequestException as error:  # its text would show the URL's query
        raise RunError(f"cannot download {shown} ({type(error).__name__}); try again") from None


def open_url(url: str) -> IO[bytes]:
    """A user's own URL is not cached, since what it gives may change."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  the caller closes it
    with get(url) as response:
        _save(response, file, File(url).name)
    file.seek(0)
    return file


@dataclass(frozen=True)
class Download:
    url: str
    path: Path
    is_large: bool = False
    """Whether a reader gets only the blocks that it asks for."""

    @property
    def _blocks(self) -> Path:
        return self.path.with_name(f"{self.path.name}.blocks")

    @property
    def is_cached(self) -> bool:
        return self.path.exists() or (self._blocks / "0").exists()

    def file(self) -> File:
        return File(str(self.path), opener=self._open)

    def fetch(self) -> Path:
        """The whole file."""
        if not self.path.exists():
            with get(self.url) as response:
                self._keep(response)
        return self.path

    def _keep(self, response: "requests.Response") -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.path.parent) as folder:
            with Path(folder, "draft").open("wb") as draft:
                _save(response, draft, self.path.name)
            Path(draft.name).replace(self.path)
        shutil.rmtree(self._blocks, ignore_errors=True)

    def _open(self) -> IO[bytes]:
        if self.is_large and not self.path.exists():
            blocks = Folder.at(self._blocks)
            if not blocks.exists("0"):
                with get(self.url, _range(0)) as response:
                    if response.status_code == 206:
                        blocks.write_json("file.json", _identity(response))
                        blocks.write_bytes("0", response.content)
                    else:  # the server cannot send a part
                        self._keep(response)
            if not self.path.exists():
                return io.BufferedReader(_BlockReader(self.url, blocks))
        return self.fetch().open("rb")


class _BlockReader(io.RawIOBase):
    def __init__(self, url: str, blocks: Folder) -> None:
        self._url, self._blocks, self._position = url, blocks, 0
        self._identity = blocks.read_json("file.json")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._identity["size"])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._identity["size"]:
            return 0
        index, offset = divmod(self._position, BLOCK_BYTES)
        if not self._blocks.exists(str(index)):
            with get(self._url, _range(index)) as response:
                if response.status_code != 206 or _identity(response) != self._identity:
                    raise RunError(
                        f"{File(self._url)} has changed since its start was read; delete {self._blocks}"
                    )
                self._blocks.write_bytes(str(index), response.content)
        with Path(self._blocks.path(str(index))).open("rb") as block:
            block.seek(offset)
            count = block.readinto(buffer)
        self._position += count
        return count


def hub_listing(repository: str, folder: str, kept_at: Path) -> list[str]:
    """The paths in a folder of a data set on the Hugging Face hub."""
    if not kept_at.exists():
        paths: list[str] = []
        url: str | None = f"{hub_endpoint()}/api/datasets/{repository}/tree/main/{folder}".rstrip("/")
        while url:
            with get(url) as response:
                paths += (entry["path"] for entry in response.json())
                url = response.links.get("next", {}).get("url")
        Folder.at(kept_at.parent).write_json(kept_at.name, sorted(paths))
    return json.loads(kept_at.read_bytes())


def _range(index: int) -> dict[str, str]:
    return {"Range": f"bytes={index * BLOCK_BYTES}-{(index + 1) * BLOCK_BYTES - 1}"}


def _identity(response: "requests.Response") -> dict[str, Any]:
    size = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
    if not size:
        raise RunError(f"{File(response.url)} does not say how large it is")
    return {"format": 1, "size": int(size[1]), "etag": response.headers.get("ETag")}


def _save(response: "requests.Response", file: IO[bytes], name: str) -> None:
    from tqdm import tqdm

    size = int(response.headers.get("Content-Length", 0)) or None
    with tqdm(desc=name, total=size, unit="B", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        for chunk in response.iter_content(1 << 20):
            bar.update(file.write(chunk))
