import pyarrow as pa
import pytest
import yaml

from lrmt.languages import resolve_language
from lrmt.runs.folder import TRANSLATIONS, Run
from lrmt.translators.spec import parse_spec
from tests.cluster.gate import Gate
from tests.cluster.s3_server import s3_server
from tests.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    """Ten cells: dev and test at no examples, and at two budgets on each of two ladders."""
    folder = tmp_path_factory.mktemp("recipe")
    settings = {
        "models": [{"name": save_tiny_model(folder / "model"), "dtype": "float32"}],
        "languages": ["Javanese"],
        "directions": "into",
        "corpora": [{"label": "parallel", "path": "sample:train"}],
        "test": "sample:test",
        "dev": "sample:dev",
        "test_sentences": 6,
        "dev_sentences": 4,
        "budgets": [0, 128, 256],
        "orders": ["first", "random"],
        "decoding": {"temperature": 0, "max_tokens": 6},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(settings))
    return folder / "tiny.yaml"


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture(scope="session")
def check_rows():
    """Checks that a run's files hold each row once, and the rows of an undisturbed model without Ray."""

    def check(location):
        run = Run.open(location)
        cells, parts, specs = {cell.id: cell for cell in run.cells()}, run.parts(), run.translators()
        assert parts.keys() == cells.keys()
        assert sum(cell.method == "many-shot" for cell in cells.values()) == 10
        translators = {key: parse_spec(spec).load(run.folder) for key, spec in specs.items()}
        for cell in cells.values():
            assert all(part.startswith(TRANSLATIONS) for part in parts[cell.id])
            rows = pa.concat_tables(map(run.folder.read_table, parts[cell.id])).sort_by("index").to_pydict()
            assert rows["index"] == list(range(cell.sentences))
            languages = map(resolve_language, (cell.source_language, cell.target_language))
            expected = translators[cell.translator].translate(rows["source"], *languages)
            assert rows["hypothesis"] == [translation.hypothesis for translation in expected]
            assert any(rows["hypothesis"])

    return check


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as uri:
        yield uri
