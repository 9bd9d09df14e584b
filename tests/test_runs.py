import os

import pytest

from lrmt.config import read_recipe, recipe_names
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.runs.folder import Run
from lrmt.runs.records import Translation, make_rows
from lrmt.storage import Folder
from lrmt.sweep.config import load_config


def test_a_row_that_may_pass_counts_until_it_is_done(tmp_path):
    run = Run(Folder.at(tmp_path))
    first = [Translation("a"), Translation.failed("busy", is_retryable=True), Translation.failed("too long")]
    run.commit(make_rows("c", [0, 1, 2], "xyz", "XYZ", first))
    assert run.done(run.parts()["c"]) == {0, 2}
    assert run.rows(run.parts()["c"])["error"].to_pylist() == [None, "busy", "too long"]
    run.commit(make_rows("c", [1], "y", "Y", [Translation("b")]))
    assert run.rows(run.parts()["c"])["hypothesis"].to_pylist() == ["a", "b", ""]


def test_a_second_writer_and_another_kind_are_refused(tmp_path):
    with Run.write(tmp_path, "sweep") as run:
        run.start("sweep", {}, {})
        with pytest.raises(InputError, match="another process"), Run.write(tmp_path, "sweep"):
            pass
    with pytest.raises(InputError, match="holds a sweep run"), Run.write(tmp_path, "train"):
        pass


def test_a_password_in_a_uri_is_not_stored(tmp_path):
    run = Run(Folder.at(tmp_path))
    run.start("sweep", {"test": "s3://key:se/cret@bucket/test.csv"}, {})
    run.add_notes("s3://key:se/cret@bucket/test.csv: 1 row left out.")
    assert run.manifest()["config"] == {"test": "s3://bucket/test.csv"}
    assert "cret" not in (tmp_path / "run.json").read_text()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        Run.open(tmp_path)


def test_a_link_cannot_lead_out_of_a_folder(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "secret").write_text("-")
    (tmp_path / "run/link").symlink_to(tmp_path / "secret")
    with pytest.raises(InputError, match="leads outside"):
        Folder.at(tmp_path / "run").read_bytes("link")


def test_yaml_words_stay_words():
    config = load_config("quickstart", ["partners=no", "corpora.0.label=007", "comet=no"])
    assert (resolve_language(config.partners[0]).name, config.corpora[0].label) == ("Norwegian", "007")
    assert config.comet is False


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: 1\na: 2", "stands twice"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("[" * 9000, "not valid YAML"),
        ("words", "not a recipe"),
    ],
)
def test_a_wrong_recipe_file_is_refused(tmp_path, text, problem):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(InputError, match=problem):
        read_recipe(tmp_path / "recipe.yaml")


@pytest.mark.parametrize("name", recipe_names())
def test_a_printed_recipe_is_the_packaged_one(cli, tmp_path, name):
    (tmp_path / "mine.yaml").write_text(cli("recipe", name).stdout, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "mine.yaml") == read_recipe(name)


def test_help_imports_nothing_heavy(lrmt_process):
    result = lrmt_process("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sweep" in result.stdout
    assert not imported & {"ray", "torch", "numpy", "pyarrow", "pydantic"}
