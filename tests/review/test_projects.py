import pytest

import lrmt
from lrmt.errors import InputError
from lrmt.review.sheets import read_sheet
from tests.conftest import ROOT
from tests.review.support import SOURCES, Desk, workbook

TABLE = "no,Indonesian,English,NLLB,mt,Javanese\n1,Saya makan.,I eat.,Aku mangan.,Aku madhang.,Kula nedha.\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TABLE.encode()),
        ("a.csv", ("Indonesian;;;;;\n\n" + TABLE.replace(",", ";") + ";;;;;\n").encode("utf-8-sig")),
        ("a.txt", TABLE.replace(",", "\t").encode("utf-16")),
        ("a.xlsx", workbook([[], *(line.split(",") for line in TABLE.splitlines())])),
    ],
    ids=["clean", "title", "utf-16", "workbook"],
)
def test_columns_are_recognised_however_the_table_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    sheet = read_sheet(tmp_path / name, "ind", "jav")
    assert sheet.roles == ["", "source", "", "machine", "machine", "gold"]
    assert sheet.rows == [TABLE.splitlines()[1].split(",")]


def test_remarks_and_labels_are_not_taken_for_translations(tmp_path):
    rows = [f"{source},Ukara {n}.,checked by {n},sad" for n, source in enumerate(SOURCES)]
    (tmp_path / "a.csv").write_text("\n".join(["source,Google,Remarks,Feeling", *rows]))
    assert read_sheet(tmp_path / "a.csv", "ind", "jav").roles == ["source", "machine", "", ""]


def test_the_command_says_what_it_took_and_what_it_left(cli, tmp_path):
    (corpus := tmp_path / "a.txt").write_text("\n".join([*SOURCES, "", SOURCES[0], "x" * 4001]))
    command = ["review", "create", "p", corpus, "--source", "ind", "--target", "Beaye", "--folder", tmp_path]
    assert "at least one column" in cli(*command, "--kind", "rating").stderr
    assert "no column 'nllb'" in cli(*command, "--kind", "rating", "--candidate", "nllb").stderr
    assert "chunk_size" in cli(*command, "--kind", "circle", "--chunk-size", 501).stderr
    notes = "4 sentences. Source: Indonesian. 2 rows left out (1 repeated, 1 with over 4,000 characters).\n"
    assert cli(*command, "--kind", "circle").stdout == notes
    assert "already" in cli(*command, "--kind", "circle").stderr


def test_a_circle_takes_only_what_a_workbook_still_lacks(desk):
    rows = [[SOURCES[0], ""], [SOURCES[1], ""], [SOURCES[0], "Ako ngkomp."], [SOURCES[2], " "]]
    project = desk.project("circle", [["Indonesian", "Beaye"], *rows], target="Beaye")
    assert desk.rows("SELECT source FROM items") == [(SOURCES[1],), (SOURCES[2],)]
    assert "2 translated already" in desk.organiser.get(project).text


def test_a_rating_counts_what_a_translator_left_empty(desk):
    project = desk.project("rating", [["ind", "mt"], [SOURCES[0], "Aku mangan."], [SOURCES[1], ""]])
    desk.invite(project, "A")[0].get().follow("Start").submit("rate", score=5)
    assert lrmt.report_review(desk.folder, "p")[0].rows == [("mt", 1, 5, None, 1)]


def test_real_files(data, desk):
    def create(name, file, kind, target, **options):
        return lrmt.create_review(
            desk.folder, data / file, name=name, kind=kind, source="ind", target=target, **options
        )

    assert "Source: ind." in create("words", "bhinneka/lexicon.xlsx", "lexicon", "Beaye")
    assert "Source: ind." in create("circle", "bhinneka/aoz.xlsx", "circle", "Uab Meto", sample=120)
    notes = create("rating", "nusax/mt/test.csv", "rating", "jav", candidates=["sundanese"])
    assert notes.startswith("200 sentences drawn from 400") and "References: javanese." in notes
    assert desk.rows("SELECT kind, count(*) FROM origins GROUP BY 1") == [("gold", 20), ("machine", 200)]


def test_the_organiser_makes_a_project_with_a_runs_translator(tmp_path):
    run = tmp_path / "words"
    lrmt.train("ibm1", train=ROOT / "lrmt/sample/train.tsv", source="ind", target="jav", out=run)
    desk = Desk(tmp_path / "review", [run])
    page = desk.organiser.get("new")
    page = page.submit(
        "upload", ("C:\\docs\\baru.txt", b"Dokter belum datang.\n"), kind="curation", source="id", target="jv"
    )
    page = page.submit("create", guidelines="Ngoko.", run="/some/other/folder")
    assert "at least one column" in page.error and page.texts("//textarea") == ["Ngoko."]
    for _ in range(2):
        made = page.submit("create", run=str(run))
        while "Making the project" in made.text:
            made = desk.organiser.get(made.path)
        assert made.path == "/organiser/project/1/"
    expected = lrmt.load_translator(run).translate(["Dokter belum datang."], "ind", "jav")[0].hypothesis
    assert desk.rows("SELECT text, name FROM candidates, origins") == [(expected, "run words")]
    assert desk.rows("SELECT name, guidelines FROM projects") == [("baru", "Ngoko.")]
    (tmp_path / "a.txt").write_text(SOURCES[0])
    with pytest.raises(InputError, match="no translator for"):
        lrmt.create_review(
            desk.folder, tmp_path / "a.txt", name="q", kind="rating", source="ind", target="sun", runs=[run]
        )


def test_only_its_exact_name_deletes_a_project(circle):
    circle.translate_all()
    settings = circle.organiser.get(circle.project + "settings")
    assert "Nothing was deleted" in settings.submit("delete", confirmation="q").error
    settings.submit("delete", confirmation="p")
    assert not circle.desk.rows("SELECT 1 FROM work UNION SELECT 1 FROM people UNION SELECT 1 FROM chunks")
    assert circle.tini.get().status == 403
