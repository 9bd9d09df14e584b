"""Starts the review app."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from lrmt.errors import InputError
from lrmt.review import links
from lrmt.review.database import Database, Location

log = logging.getLogger(__name__)

HOST, PORT = "127.0.0.1", 8765
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve_review(
    folder: Location = "review",
    host: str = HOST,
    port: int = PORT,
    url: str | None = None,
    runs: Sequence[Location] = (),
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serves the folder's projects until interrupted. `on_ready` gets each form of the organiser's link.

    `url` is the address under which volunteers reach the server. The organiser may translate with `runs`.
    """
    import uvicorn

    from lrmt.review.web.app import create_app
    from lrmt.review.web.pages import Site
    from lrmt.runs.folder import Run

    for run in runs:
        Run.open(run)
    url = url and _origin(url)
    with _listen(host, port) as listener, Database.open(folder, create=True) as db:
        address, port = listener.getsockname()[:2]
        url = url or _reachable_url(address, port)
        if not url.startswith("https:") and not is_local(url):
            log.warning("%s is not encrypted: use it on a network that you trust, or behind HTTPS", url)
        _note_address(db, url)
        app = create_app(Site(db.path, url, [str(run) for run in runs]))
        config = uvicorn.Config(
            app,
            access_log=False,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        log.info("Projects are kept in %s. Open the organiser's link within an hour.", db.path.parent)
        key, here = links.invite_organiser(db), _url(_LOOPBACK.get(address, address), port)
        # A browser keeps its key for one address, and the one on this computer does not change with --host.
        for place, origin in {
            "On this computer:": here,
            **({} if url == here else {"Elsewhere:": url}),
        }.items():
            log.info(place)
            on_ready(f"{origin}/organiser/#{key}")
        uvicorn.Server(config).run([listener])


def organiser_link(folder: Location = "review") -> str:
    """Another link for the organiser, to where the folder was last served."""
    with Database.open(folder) as db:
        url = db.value("SELECT url FROM address") or f"http://{HOST}:{PORT}"
        return f"{url}/organiser/#{links.invite_organiser(db)}"


def _note_address(db: Database, url: str) -> None:
    if (earlier := db.value("SELECT url FROM address")) not in ("", url) and db.all("SELECT 1 FROM people"):
        log.warning("Links that were sent out lead to %s. Send them again, or use that address.", earlier)
    with db.writing():
        db.run("UPDATE address SET url = ?", url)


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"--url {url} is not an address: {error}") from error
    origin = f"{parts.scheme}://{parts.netloc}"
    if parts.scheme not in ("http", "https") or not parts.netloc or url.rstrip("/").lower() != origin.lower():
        raise InputError(
            f"--url takes an address with no path, such as https://review.example.org, not {url}"
        )
    return origin


def _listen(host: str, port: int) -> socket.socket:
    try:
        if not host:  # which would mean every address
            raise OSError("the host is empty")
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error}); choose another --host or --port"
        ) from error


def _reachable_url(address: str, port: int) -> str:
    if address in _LOOPBACK:
        import psutil

        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        cards = psutil.net_if_addrs().values()
        own = [ipaddress.ip_address(one.address) for card in cards for one in card if one.family == family]
        address = next(
            (str(one) for one in own if not (one.is_loopback or one.is_link_local)), _LOOPBACK[address]
        )
    return _url(address, port)


def _url(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
