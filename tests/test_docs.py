"""Every command and program that the README and the docs show, run in the order of its page.

Each runs for real, on files made from the sample, until it would need the network, a port, Ray or another
Python. By then its options, its recipe and its files have been checked. The first of each kind in `IN_FULL`
may go on, on the suite's Ray and cut to size.
"""

import io
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import click
import huggingface_hub
import pytest
import ray
from ray.dashboard.modules.job.cli import submit

from lrmt import cli as command_line
from lrmt.config import read_recipe, recipe_names
from lrmt.errors import InputError
from lrmt.sweep.config import load_config
from lrmt.sweep.tone.config import load_tone_config
from lrmt.training.recipe import parse_recipe
from tests.conftest import ROOT
from tests.doc_files import Provider
from tests.doc_pages import PAGES, Block, anchors_of, blocks_of, prose_of, steps_of
from tests.serving.test_api import client_of
from tests.tiny_models import REAL_MODEL, save_tiny_model

IN_FULL = {
    "auto": "methods=phrase phrase.tuning_rounds=0",
    "sweep quickstart": "models={model} budgets=0,128 test_sentences=2 dev_sentences=2 decoding.max_tokens=2",
}
QUICKER = {"train phrase": "tuning_rounds=1", "sweep .*--plan": "models={model} budgets=0,128"}
PARSED_ONLY = "review import", "review export"  # these need volunteers' answers

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


class Stopped(BaseException):
    """No handler of lrmt's or of a library's takes it for a failure."""


def stop(*_, **__):
    raise Stopped


@contextmanager
def fenced_in(may_go_on):
    start_process = subprocess.Popen.__init__

    def start_no_python(self, words, *arguments, **options):
        if "python" in Path(words[0]).name:
            self._child_created = False
            stop()
        start_process(self, words, *arguments, **options)

    huggingface_hub.close_session()  # or its open connections would pass the fence
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in (socket, "getaddrinfo"), (socket, "create_server"), (socket.socket, "connect"):
            patch.setattr(owner, name, stop)
        if not may_go_on:
            patch.setattr(ray, "is_initialized", stop)
            patch.setattr(subprocess.Popen, "__init__", start_no_python)
        yield patch


class Reader:
    """Someone who follows a page from top to bottom, in an empty folder."""

    def __init__(self, home):
        self.provider, self.model, self.in_full = (
            Provider(home),
            save_tiny_model(home / "model"),
            dict(IN_FULL),
        )

    def follow(self, step, request):
        """Whether it ran to its end; None if it is not lrmt's."""
        if isinstance(step, Block):
            if step.language == "yaml" and (named := re.match(r"# (\S+\.yaml)", step.text)):
                Path(named[1]).write_text(step.text, "utf-8")
            if step.language == "python" and re.search("^(import|from) lrmt", step.text, re.MULTILINE):
                return self._attempt(re.findall(r"\S+", step.text), lambda _: exec(step.text, {}))
            return None
        program, *words = (re.sub(r"s3://|gs://|^/(?=\w+/)", "", word) for word in step.words)
        if "--tokenizer" in words:
            words = [word.replace(REAL_MODEL, self.model) for word in words]
        if program == "curl":
            return self._curl(words)
        is_job = [program, *words[:2]] == ["ray", "job", "submit"]
        if is_job:
            submit.make_context("submit", words[2:])
        if is_job or program == "sbatch":
            start = next(n for n, word in enumerate(words) if word == "lrmt" or word.startswith("jobs/"))
            program, *words = words[start:]
        if program == "lrmt" or program.startswith("jobs/"):
            return self._command(None if program == "lrmt" else program, words, step, request)
        return None

    def _command(self, script, words, step, request):
        line, capsys = " ".join(words), request.getfixturevalue("capsys")
        if line.startswith(PARSED_ONLY):
            parse(words)
            return False
        is_plain = step.words[0] == "lrmt" and not (step.variables or "--plan" in words or "model" in line)
        kind = next((kind for kind in self.in_full if is_plain and line.startswith(kind)), None)
        cuts = [cut for pattern, cut in QUICKER.items() if re.match(pattern, line)]
        if kind:
            request.getfixturevalue("embedded_ray")
            cuts.append(self.in_full.pop(kind))
        if words[:1] == ["sweep"] and words[1].endswith(".yaml") and not Path(words[1]).exists():
            Path(words[1]).write_text((ROOT / "lrmt/recipes/quickstart.yaml").read_text())
        words = [*words, *" ".join(cuts).format(model=self.model).split()]

        def run(patch):
            patch.setattr(os, "environ", os.environ | step.variables)
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(step.stdin.encode())))
            patch.setattr(sys, "argv", [script, *words])
            capsys.readouterr()
            with pytest.raises(SystemExit) as ended:
                runpy.run_path(str(ROOT / script)) if script else command_line.main(words)
            printed = capsys.readouterr()
            assert not ended.value.code, f"{' '.join(step.words)}\n{printed.err}"
            assert printed.out.strip()
            if step.redirect:
                Path(step.redirect).write_text(printed.out, "utf-8")

        return self._attempt(words, run, may_go_on=bool(kind))

    def _attempt(self, words, run, may_go_on=False):
        try:
            with self.provider.inputs_of(words), fenced_in(may_go_on) as patch:
                run(patch)
            return True
        except Stopped:
            assert not may_go_on
            for begun in list(Path().glob("**/runs/*")):
                if not (begun / "best.json").exists():
                    shutil.rmtree(begun)
            return False

    def _curl(self, words):
        """Its form goes to the server's own app, in this process."""
        (path,) = re.findall(r"127\.0\.0\.1:5000(/\S*)", " ".join(words))
        fields = dict(word.split("=", 1) for word in words if re.match(r"\w+=", word))
        client = client_of(self.provider.run(fields["source"], fields["target"]))
        assert client.post(path, data=fields).json()["translatedText"]
        return True


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("docs"))


def command_named(words):
    """The command, and the words that follow its name."""
    command = command_line.lrmt
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
        command, name, words = command.get_command(None, words[0]), words[0], words[1:]
        assert command, f"there is no command {name}"
    return command, words


def parse(words):
    command, rest = command_named(words)
    command.make_context("lrmt", rest)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash reads the pages' commands")
@pages
def test_what_a_page_shows_runs(page, reader, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcomes = [(step, reader.follow(step, request)) for step in steps_of(page)]
    commands = [(step.words, ran) for step, ran in outcomes if not isinstance(step, Block)]
    shown = re.findall(
        r"^ *lrmt |\| lrmt |^ray job submit", "\n".join(one.script for one in blocks_of(page)), re.M
    )
    assert sum(ran is not None for _, ran in commands) >= len(shown)
    for words, ran in commands:
        if re.match(r"lrmt (translate|recipe|train phrase|review (create|report))", " ".join(words)):
            assert ran, words


@pages
def test_a_yaml_block_is_part_of_some_recipe(page):
    def refusal(name, text):
        settings = read_recipe(name) | read_recipe({}, [f"block={text}"])["block"]
        try:
            if "method" in settings:
                parse_recipe(settings, name)
            else:
                (load_tone_config if "sweep" in settings else load_config)(settings)
        except InputError as error:
            return f"{name}: {error}"

    for block in blocks_of(page):
        if block.language == "yaml":
            # Lines that set one key again are alternatives.
            keys = re.findall(r"^(\w+):", block.text, re.MULTILINE)
            for text in block.text.splitlines() if len(set(keys)) < len(keys) else [block.text]:
                assert not all(refusal(name, text) for name in recipe_names()), text


@pages
def test_commands_in_running_text_exist_with_their_options(page):
    for span in re.findall(r"`(?:\w+=.*? )?lrmt ([a-z][^`]*)`", prose_of(page)):
        command, rest = command_named(span.split())
        known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert {word for word in rest if word.startswith("--")} <= known | {"--help"}, span
        if command.name in ("train", "sweep", "recipe") and rest and re.fullmatch("[a-z][a-z0-9-]+", rest[0]):
            assert rest[0] in recipe_names() or f'Literal["{rest[0]}"]' in page.read_text("utf-8"), span


@pages
def test_links_anchors_and_named_files_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = target.partition("#")
        file = (page.parent / name).resolve() if name else page
        assert file.exists(), target
        assert not anchor or anchor in anchors_of(file), target
    folders = "lrmt|jobs|cluster|serve|benchmarks|dashboards|tests"
    for name in re.findall(rf"(?<![\w/.=-])(?:{folders})/[\w/-]+\.\w+", page.read_text("utf-8")):
        assert (ROOT / name).exists(), name


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text("utf-8")))
    assert linked == {page.name for page in PAGES[1:]}
