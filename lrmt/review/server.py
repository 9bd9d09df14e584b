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


def serve_review(
    folder: Location = "review",
    host: str = "127.0.0.1",
    port: int = 8765,
    url: str | None = None,
    runs: Sequence[Location] = (),
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serves the folder's projects until interrupted. `on_ready` gets the organiser's link.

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
        app = create_app(Site(db.path, url, [str(run) for run in runs]))
        config = uvicorn.Config(
            app,
            access_log=False,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        log.info(
            "Projects are kept in %s. The organiser's link, to be opened within an hour:", db.path.parent
        )
        on_ready(f"{url}/organiser/#{links.invite_organiser(db)}")
        uvicorn.Server(config).run([listener])


def organiser_link(folder: Location = "review", url: str = "http://127.0.0.1:8765") -> str:
    """Another link for the organiser, while the server runs."""
    with Database.open(folder) as db:
        return f"{_origin(url)}/organiser/#{links.invite_organiser(db)}"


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
    if ipaddress.ip_address(address).is_unspecified:
        import psutil

        family, loopback = (socket.AF_INET6, "::1") if ":" in address else (socket.AF_INET, "127.0.0.1")
        cards = psutil.net_if_addrs().values()
        own = [ipaddress.ip_address(one.address) for card in cards for one in card if one.family == family]
        address = next((str(one) for one in own if not (one.is_loopback or one.is_link_local)), loopback)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
