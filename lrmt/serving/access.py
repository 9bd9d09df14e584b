"""Who may call: anyone on this machine, the holders of a key, or the public within limits."""

import hashlib
import hmac
import ipaddress
import math
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from lrmt.errors import InputError
from lrmt.serving.settings import Settings

KEY_VARIABLE = "LRMT_API_KEY"
MIN_KEY_LENGTH = 16
MAX_CLIENTS = 100_000
EXTENSIONS = ("chrome-extension", "moz-extension", "safari-web-extension")
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def key_digests() -> list[bytes]:
    """Of the keys in the environment. Serve logs an application's arguments, so a key is never one."""
    keys = [key.strip() for key in os.environ.get(KEY_VARIABLE, "").split(",") if key.strip()]
    if any(len(key) < MIN_KEY_LENGTH for key in keys):
        raise InputError(f"a key in {KEY_VARIABLE} needs at least {MIN_KEY_LENGTH} characters")
    return [_digest(key) for key in keys]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_address(host: str | None, is_protected: bool) -> None:
    if not is_protected and not is_loopback(host):
        raise InputError(
            f"other machines can reach {host or 'every address'}: set {KEY_VARIABLE}, "
            "or serve everyone within rate limits with --public (in a Serve config, public: true)"
        )


class RateLimit:
    """A bucket for each client, which holds a minute's allowance and fills steadily."""

    def __init__(self, per_minute: int, what: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._what, self._clock = per_minute, what, clock
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def spend(self, client: str, amount: int) -> None:
        now = self._clock()
        debt = max(self._full_at.get(client, now) - now, 0) + 60 * amount / self._per_minute
        if (wait := debt - 60) > 1e-6:
            message = f"Slowdown: {self._per_minute:,} {self._what} per 1 minute"
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(wait))})
        self._full_at[client] = now + debt
        self._full_at.move_to_end(client)
        if len(self._full_at) > MAX_CLIENTS:
            self._full_at.popitem(last=False)


class Access:
    def __init__(self, settings: Settings, digests: Sequence[bytes]) -> None:
        self.is_public, self.has_keys, self._digests = settings.public, bool(digests), digests
        self.is_protected = self.is_public or self.has_keys
        self._requests = RateLimit(settings.requests_per_minute, "requests")
        self._characters = RateLimit(settings.characters_per_minute, "characters")

    def allows(self, headers: Mapping[str, str]) -> bool:
        """With no key and no limits, nobody must get in through a local browser, proxy or tunnel."""
        if self.is_protected:
            return True
        try:
            host, origin = (
                urlsplit(f"//{headers.get('host')}"),
                urlsplit(headers.get("origin", "//localhost")),
            )
        except ValueError:
            return False
        is_direct = is_loopback(host.hostname) and not any(name in headers for name in PROXY_HEADERS)
        return is_direct and (origin.scheme in EXTENSIONS or is_loopback(origin.hostname))

    def holds_key(self, key: str | None) -> bool:
        if not key or not self.has_keys:  # some clients always send one
            return False
        if not any(hmac.compare_digest(_digest(key), digest) for digest in self._digests):
            raise HTTPException(403, "Invalid API key")
        return True

    def admit(self, key: str | None, address: str, characters: int) -> None:
        if self.holds_key(key):
            return
        if self.is_public:
            self._requests.spend(client := _client(address), 1)
            self._characters.spend(client, characters)
        elif self.has_keys:
            raise HTTPException(400, "Please contact the server operator to get an API key")


def _client(address: str) -> str:
    """One subscriber has a whole /64 of IPv6 addresses."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
