"""Private links. The database holds only the hashes of their keys."""

import base64
import hashlib
import hmac
import secrets
import time
from sqlite3 import Row

from lrmt.review.database import Database

ORGANISER_LINK_SECONDS = 3600


def new_key() -> str:
    return secrets.token_hex(16)


def key_hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def derive(key: str, purpose: str) -> str:
    """160 bits in letters and digits, which messengers neither cut off nor take for markup."""
    return base64.b32encode(hmac.digest(key.encode(), purpose.encode(), "sha256")[:20]).decode().lower()


def person_key(organiser_key: str, person: Row) -> str | None:
    """Derived from the key in the organiser's browser, which alone can therefore show the link again."""
    key = derive(organiser_key, person["salt"])
    return key if key_hash(key) == person["key_hash"] else None


def find_person(db: Database, slug: str, key: str) -> Row | None:
    return db.first("SELECT * FROM people WHERE slug = ? AND key_hash = ?", slug, key_hash(key))


def invite_organiser(db: Database) -> str:
    """The key of a link that soon expires, because a terminal's output may be kept."""
    key = new_key()
    with db.writing():
        db.run("DELETE FROM organiser_keys WHERE expires < ?", time.time())
        db.run(
            "INSERT INTO organiser_keys VALUES (?, ?)", key_hash(key), time.time() + ORGANISER_LINK_SECONDS
        )
    return key


def admit_organiser(db: Database, link_key: str) -> str | None:
    """A lasting key for the browser that opened the link."""
    if not db.first(
        "SELECT 1 FROM organiser_keys WHERE hash = ? AND expires > ?", key_hash(link_key), time.time()
    ):
        return None
    key = new_key()
    with db.writing():
        db.run("INSERT INTO organiser_keys VALUES (?, NULL)", key_hash(key))
    return key


def is_organiser(db: Database, key: str) -> bool:
    return bool(db.first("SELECT 1 FROM organiser_keys WHERE hash = ? AND expires IS NULL", key_hash(key)))


def dismiss_other_organisers(db: Database, key: str) -> None:
    with db.writing():
        db.run("DELETE FROM organiser_keys WHERE hash != ?", key_hash(key))
