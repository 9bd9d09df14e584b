"""The code blocks of the README and the docs, and the commands that bash makes of them."""

import re
import shutil
import subprocess
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# With no PATH, bash expands the variables, loops and quotes, but every program lands here.
RECORDER = r"""
command_not_found_handle() {
    local input= output=
    [[ -p /dev/stdin ]] && IFS= read -rd '' input
    for file in *; do [[ $file -ef /dev/stdout ]] && output=$file; done
    printf '%s\0' "$block" "$input" "$output" "$(export -p)" "$@" $'\1' >> "$record"
    [[ $1 == cat ]] && printf the-content-of-that-file
    return 0
}
record=$1 PATH=/nonexistent
"""


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def script(self):
        """A block with prompts also shows output, and one with no language may show nothing else."""
        if prompted := re.findall(r"^\$ ((?:.*\\\n)*.*)", self.text, re.MULTILINE):
            return "\n".join(prompted)
        is_shell = self.language == "sh" or (not self.language and re.search(r"\b(lrmt|curl) ", self.text))
        return self.text if is_shell else ""


@dataclass(frozen=True)
class Command:
    words: list[str]
    variables: dict[str, str]
    stdin: str
    redirect: str


def blocks_of(page):
    return [
        Block(language, textwrap.dedent(text)) for language, text in FENCE.findall(page.read_text("utf-8"))
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def steps_of(page):
    """Its blocks in order, each followed by its commands."""
    blocks = blocks_of(page)
    script = RECORDER + "".join(f"block={n}\n{block.script}\n" for n, block in enumerate(blocks))
    with tempfile.TemporaryDirectory() as scratch:
        (record := Path(scratch, ".record")).touch()
        bash = [shutil.which("bash"), "-c", script, "bash", record]
        done = subprocess.run(
            bash, cwd=scratch, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert "syntax error" not in done.stderr, done.stderr
        records = [one.split("\0") for one in record.read_text("utf-8").split("\0\1\0")[:-1]]
    for number, block in enumerate(blocks):
        yield block
        for _, stdin, redirect, exported, *words in (one for one in records if one[0] == str(number)):
            variables = dict(re.findall(r'^declare -x (\w+_\w+)="(.*)"$', exported, re.MULTILINE))
            yield Command([word for word in words if word != "..."], variables, stdin, redirect)


def anchors_of(page):
    """As GitHub names them."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
