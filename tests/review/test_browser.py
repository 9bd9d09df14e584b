"""Whole projects in Chromium at a phone's width. Set LRMT_SCREENSHOTS to a folder to keep each page."""

import csv
import os
import re

import pyarrow.parquet as pq
import pytest

import lrmt
from tests.review.support import rows_of, server, workbook

# Model-written. The columns are three translators'.
SINGLISH = [
    ["Singlish", "alpha", "beta", "gamma"],
    ["Wah, this one damn shiok sia!", "Wah, ini sedap gila!", "Ini sangat enak.", "Yang ini terkejut."],
    ["Eh you siao ah, so expensive!", "Harganya mahal.", "Kau gila ke, mahal!", "Anda kecil dan mahal."],
    ["Don't so kaypoh lah.", "Jangan sibuk lah.", "Janganlah menyibuk.", "Jangan bayar."],
]
WRITTEN = "Weh, kau gila ke? Mahal gila!"
ARABIC = ["ذهبت إلى السوق أمس.", "WhatsApp لا يعمل عندي اليوم!", "أين المحطة؟", "الطقس حار جدا هذا الأسبوع."]
PERSIAN = [
    "دیروز به بازار رفتم.",
    "WhatsApp امروز برای من کار نمی‌کند!",
    "ایستگاه کجاست؟",
    "هوا این هفته خیلی گرم است.",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "review"
    with server(folder) as (_, link):
        yield folder, link
    assert "Traceback" not in (folder.parent / "server.log").read_text()


@pytest.fixture
def phone(site, browser):
    """Opens a link on a new phone. No page may break its policy, or ask another host for anything."""
    faults = []

    def open_link(link, **options):
        page = browser.new_context(viewport={"width": 360, "height": 720}, **options).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        origin, key = link.split("/")[2], link.partition("#")[2]
        page.on("request", lambda sent: sent.url.split("/")[2] != origin and faults.append(sent.url))
        page.on("request", lambda sent: sent.headers.get("referer") and faults.append(sent.headers))
        page.goto(link, wait_until="commit")
        if options.get("java_script_enabled") is False:
            look(page, "door")
            page.get_by_label("Paste your whole private link").fill(link)
            press(page, "Open")
        page.wait_for_selector("h1:not(:text('Open your link'))")
        page.wait_for_load_state()
        assert key not in page.url
        return page

    yield open_link
    assert not faults


def look(page, name):
    page.wait_for_selector("h1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
    if folder := os.environ.get("LRMT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def press(page, label):
    with page.expect_navigation():
        page.locator("button, a").filter(has_text=re.compile(rf"^\W*{label}")).first.click()


def type_key(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def unfold(page, label):
    page.locator("summary", has_text=label).first.click()


def fetch(page, label):
    with page.expect_download() as download:
        page.get_by_text(label, exact=True).click()
    return download.value.path().read_bytes()


def attach(page, name, content):
    page.set_input_files(
        "[type=file]", {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    )


def start_project(page, kind, source, target, rows):
    press(page, "New project")
    page.check(f"[value={kind}]")
    page.get_by_label("From language").fill(source)
    page.get_by_label("Into language").fill(target)
    attach(page, f"{kind}.xlsx", workbook(rows))
    look(page, "new")
    press(page, "Continue")


def invite(page, *names):
    press(page, "Make the project")
    look(page, "project-empty")
    press(page, "Invite volunteers")
    page.get_by_label("Names").fill("\n".join(names))
    press(page, "Make links")
    return page.locator(".link").all_inner_texts()


def figures(page):
    press(page, "Report")
    return [row.locator("th, td").all_inner_texts() for row in page.locator("tbody tr").all()]


def test_three_reviewers_curate_a_pool_that_drives_a_tone_sweep(embedded_ray, site, phone, tmp_path):
    organiser = phone(site[1])
    look(organiser, "projects-empty")
    start_project(organiser, "curation", "Singlish", "Malay", SINGLISH)
    organiser.get_by_label("Guidelines").fill("Keep the slang. <script>alert(1)</script>")
    organiser.get_by_label("The text is offensive").check()
    look(organiser, "columns")
    links = invite(organiser, "Aisyah", "Boon", "Chandra")
    press(organiser, "QR code")
    look(organiser, "people")
    reviewers = [phone(links[0]), phone(links[1]), phone(links[2], java_script_enabled=False)]
    for page in reviewers:
        assert "offensive language" in page.inner_text("main") and "slang" not in page.content()
        look(page, "warning")
        press(page, "I understand")
        assert "<script>alert(1)</script>" in page.inner_text("main")
    look(reviewers[0], "home")

    (_, a1, b1, _), (_, a2, b2, _), (_, a3, b3, _) = SINGLISH[1:]
    picks = [  # by round, reviewer and sentence
        [[[a1, b1], [], [a3, b3]], [[a1], [b2], [a3, b3]], [[a1], [a2, b2], [a3, b3]]],
        [[[a1], [WRITTEN], [a3, b3]], [[a1], [WRITTEN, b2], [a3]], [[a1, b1], [WRITTEN], [b3]]],
        [[[a1], [WRITTEN], [a3]], [[a1], [WRITTEN], [b3]], [[a1], [b2], None]],
    ]
    offered = [[3, 3, 3], [2, 3, 2], [2, 2, 2]]
    press(organiser, "Progress")
    for number, (answers, counts) in enumerate(zip(picks, offered, strict=True), 1):
        for page, chosen in zip(reviewers, answers, strict=True):
            page.reload()
            press(page, "Start")
            for texts, count in zip(chosen, counts, strict=True):
                assert page.locator("[name=choice]").count() == count
                assert not re.search("alpha|beta|gamma", page.content())
                for text in texts or ():
                    if page is reviewers[1]:  # with the keyboard alone
                        page.keyboard.press(str(page.locator(".option").all_inner_texts().index(text) + 1))
                    else:
                        page.get_by_label(text, exact=True).check()
                if texts == []:
                    page.get_by_label("Or write your own").fill(WRITTEN)
                    page.reload()
                    assert page.input_value("textarea") == WRITTEN
                if page is reviewers[0]:
                    look(page, f"round-{number}")
                type_key(page, "Control+Enter") if page is reviewers[1] else press(
                    page, "Skip" if texts is None else "Save"
                )
            assert "All done" in page.inner_text("main")
        organiser.reload()
        unfold(organiser, f"End round {number}")
        look(organiser, "project-curation")
        press(organiser, f"End round {number} now")

    assert "Pairs ready: 2. Tied: 1." in organiser.inner_text("main")
    look(organiser, "project-ended")
    press(organiser, "Settle ties")
    organiser.get_by_label(b3).check()
    look(organiser, "ties")
    press(organiser, "Save")
    rows = figures(organiser)
    look(organiser, "report-curation")
    # By hand: (2/3 + 1/6 + 1) / 3, (2/3 + 2/3 + 1/3) / 3 and (1 + 1/3 + 0) / 3.
    assert rows[:3] == [["1", "9", "3", "0.61"], ["2", "9", "3", "0.56"], ["3", "8", "3", "0.44"]]
    assert ["Machine outputs kept", "2"] in rows and ["Ties settled", "1"] in rows
    assert rows[-3:] == [["alpha", "3", "1"], ["beta", "3", "1"], ["gamma", "3", "0"]]
    press(organiser, "Settings")
    look(organiser, "settings")
    press(organiser, "Progress")
    organiser.select_option("[name=format]", "csv")
    (pool := tmp_path / "pool.csv").write_bytes(fetch(organiser, "The pool"))
    pairs = lrmt.read_pairs(pool, "Singlish", "Malay")
    assert (pairs.sources, pairs.targets) == ([row[0] for row in SINGLISH[1:]], [a1, WRITTEN, b3])
    organiser.context.browser.close()

    small = [
        "models=HuggingFaceTB/SmolLM2-135M-Instruct",
        "prompts=direct",
        "k=0,2",
        "decoding.max_tokens=16",
    ]
    result = lrmt.run_sweep(
        "tone", small, out=tmp_path / "run", train=pool, source="Singlish", target="Malay"
    )
    assert result.incomplete == 0
    scores = [
        row for row in pq.read_table(tmp_path / "run/scores.parquet").to_pylist() if row["method"] != "copy"
    ]
    assert {row["k"] for row in scores} == {0, 2}
    assert all(row["direct_similarity"] is not None and row["back_similarity"] is not None for row in scores)
    translated = pq.read_table(tmp_path / "run/translations").to_pydict()
    assert set(pairs.sources) <= set(translated["source"])


def test_two_raters_rate_a_sample_with_gold_mixed_in(site, phone):
    organiser = phone(site[1])
    rows = [
        ["English", "system", "reference"],
        *([f"Sentence {n}.", f"{PERSIAN[1]} {n}", f"{PERSIAN[0]} {n}"] for n in range(9)),
    ]
    start_project(organiser, "rating", "English", "Persian", rows)
    organiser.get_by_label("How many to draw").fill("4")
    organiser.get_by_label("Human translations to mix in").fill("2")
    first, second = (phone(link) for link in invite(organiser, "Dara", "فرهاد"))
    seen = []
    for page, machine_score in ((first, 2), (second, 3)):
        press(page, "Start")
        look(page, "rate")
        seen.append(set())
        for _ in range(6):
            assert not re.search("gold|reference|system", page.content())
            assert page.get_attribute(".shown", "dir") == "rtl"
            seen[-1].add(text := page.inner_text(".shown"))
            score = 5 if PERSIAN[0] in text else machine_score
            press(page, str(score)) if page is first else type_key(page, str(score))
        assert "All done" in page.inner_text("main")
    assert seen[0] == seen[1] and len(seen[0]) == 6
    first.go_back()  # and the same again
    press(first, "5" if PERSIAN[0] in first.inner_text(".shown") else "2")
    assert figures(organiser) == [
        ["reference (gold)", "2", "5.00", "0.00", "–"],
        ["system", "4", "2.50", "0.00", "0"],
        ["Dara", "0", "4", "0", "0", "0", "2.00", "0"],
        ["فرهاد", "0", "0", "4", "0", "0", "3.00", "0"],
        ["Dara", "0", "0", "0", "0", "2", "5.00", "0"],
        ["فرهاد", "0", "0", "0", "0", "2", "5.00", "0"],
    ]
    look(organiser, "report-rating")


def test_a_right_to_left_circle_survives_a_leaver_and_goes_offline(site, phone):
    organiser = phone(site[1])
    machine = ["", PERSIAN[1], "", ""]
    start_project(
        organiser, "circle", "Arabic", "Persian", [["Arabic", "mt"], *zip(ARABIC, machine, strict=True)]
    )
    organiser.get_by_label("mt").first.select_option("machine")
    organiser.get_by_label("Guidelines").fill("نام‌ها را ترجمه نکنید. WhatsApp همان بماند.")
    links = invite(organiser, "Leyla", "Mina", "Navid")
    leyla, mina, navid = (phone(link) for link in links)

    def assign(translator):
        press(organiser, "Chunk 1")
        organiser.select_option("[name=translator]", label=translator)
        organiser.select_option("[name=evaluator]", label="Navid")
        look(organiser, "chunk-assign")
        press(organiser, "Assign")
        press(organiser, "circle")

    press(organiser, "Progress")
    assign("Leyla")
    leyla.reload()
    assert "ترجمه نکنید" in leyla.inner_text("main")
    look(leyla, "home-circle")
    press(leyla, "Translate chunk 1")
    press(leyla, "Start")
    assert leyla.get_attribute("[name=text]", "dir") == "rtl"
    leyla.fill("[name=text]", PERSIAN[0])
    look(leyla, "translate")
    type_key(leyla, "Control+Enter")
    assert leyla.get_attribute(".source", "dir") == "rtl"  # though its first word is Latin
    unfold(leyla, "Stop, or leave")
    look(leyla, "leave")
    press(leyla, "Leave the project")
    look(leyla, "left")
    organiser.reload()
    assert "needs a translator" in organiser.inner_text("main")
    look(organiser, "project-circle")
    assign("Mina")

    mina.reload()
    press(mina, "Translate chunk 1")
    unfold(mina, "Work offline")
    header, *rows = rows_of(fetch(mina, "Excel file"))
    assert [row[2] for row in rows] == [PERSIAN[0], "", "", ""]
    press(mina, "Page to print")
    look(mina, "print")
    press(mina, "Chunk 1")
    press(mina, ARABIC[3][:5])
    mina.fill("[name=text]", PERSIAN[3])
    press(mina, "Save")
    rows[1][2], rows[2][2], rows[3][2] = PERSIAN[1], ARABIC[2], "هوا گرم است."
    press(mina, "Chunk 1")
    unfold(mina, "Work offline")
    attach(mina, "back.xlsx", workbook([header, *rows[::-1], ["", "سطر", "اضافه"]]))
    press(mina, "Upload")
    assert "2 saved, 1 unchanged, 0 not filled in, 1 in conflict with newer work, 1 not" in mina.inner_text(
        "main"
    )
    look(mina, "imported")
    press(mina, "Go to chunk 1")
    unfold(mina, "Work offline")
    look(mina, "chunk")
    press(mina, "Keep the saved one")
    press(mina, "Hand in")
    mina.go_back()
    assert "with someone else now" in mina.inner_text("main")
    look(mina, "message")

    navid.reload()
    press(navid, "Evaluate chunk 1")
    press(navid, "Start")
    press(navid, "Save")
    assert "Nothing is filled in" in navid.inner_text("[role=alert]")
    look(navid, "error")
    for flags in ([], ["close to a machine translation"], ["same as the source"], []):
        assert navid.locator(".flag").all_inner_texts() == flags
        assert not re.search("Leyla|Mina", navid.content())
        if flags == ["same as the source"]:
            navid.get_by_label("Your correction").fill(PERSIAN[2])
            navid.get_by_label("Note for the organiser").fill("ترجمه نشده بود.")
            look(navid, "evaluate")
        else:
            navid.keyboard.press("1")
        press(navid, "Save")
    press(navid, "Hand in")

    press(organiser, "Chunk 1")
    press(organiser, "Accept the good")
    assert "Decisions: 2 of 4" in organiser.inner_text("main") and "ترجمه نشده بود." in organiser.content()
    organiser.select_option("#n2 select", "accept")
    organiser.select_option("#n3 select", "correction")
    look(organiser, "decide")
    press(organiser, "Save")
    press(organiser, "circle")
    organiser.select_option("[name=format]", "csv")
    corpus = list(csv.reader(fetch(organiser, "The corpus").decode().splitlines()))
    assert corpus == [["ara", "fas"], *map(list, zip(ARABIC, PERSIAN, strict=True))]
    assert figures(organiser)[-3:] == [
        ["Leyla", "1", "1", "0"],
        ["Mina", "3", "2", "2"],
        ["Navid", "4", "3", "1", "0"],
    ]
    look(organiser, "report-circle")
    press(organiser, "All projects")
    unfold(organiser, "Your devices")
    press(organiser, "Get a link")
    look(organiser, "projects")
