"""The licence of a pretrained model, as its model card names it."""

import re
from pathlib import Path

NLLB_LICENCE = "cc-by-nc-4.0"
KNOWN_LICENCES = {"HuggingFaceTB/SmolLM2-": "apache-2.0"}
"""By the start of a hub name."""


def known_licence(name: str) -> str | None:
    return next((licence for start, licence in KNOWN_LICENCES.items() if name.startswith(start)), None)


def read_licence(name: str, revision: str | None = None) -> str | None:
    """Of a hub model or a model's folder. None where the card is absent or silent."""
    from transformers.utils import cached_file

    if known := known_licence(name):
        return known
    try:
        file = cached_file(str(Path(name).expanduser()), "README.md", revision=revision)
        header = Path(str(file)).read_text("utf-8", "replace").partition("\n---")[0]
    except (OSError, ValueError):
        return None
    found = dict(re.findall(r"^(license|license_name): *['\"]?([\w.+-]{1,60})", header, re.MULTILINE))
    return found.get("license_name") or found.get("license")
