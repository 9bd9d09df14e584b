import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.config import read_recipe
from lrmt.corpus.pairs import Pairs
from lrmt.corpus.read import read_pairs, read_texts
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.metrics.copies import CopyCheck
from lrmt.metrics.toxicity import WordList, toxic_label
from lrmt.prompts.headed import read_headed
from lrmt.prompts.templates import Query
from lrmt.sweep.tone.config import Copro, Prompt, load_tone_config
from lrmt.sweep.tone.copro import search
from lrmt.sweep.tone.data import read_directions
from lrmt.sweep.tone.language import LanguageCheck

SINGLISH, MALAY = resolve_language("Singlish"), resolve_language("Malay")
SOURCE, RIGHT = "You siao ah?", "Kau gila ke?"
NO_POOL = Pairs([], [])


@pytest.mark.parametrize(
    "reply",
    [
        "Analysis: rude.\nTranslation: @",
        "Explanation:\nIt is rude.\n\nTranslation:\n@\n",
        '**Analysis:** rude\n\n**Translation:** "@"',
        "### Analysis\nRude.\r\n\r\n### Translation\r\n\r\n> **@**",
        "1. Analysis: rude\n2. **Translation**: “@” (Are you mad?)",
        "Analysis: The tone is rude. Translation: @",
        "Translation: @\nAnalysis: rude",
        "Translation (Malay): @\n\nNote: gila is strong.\nBack-translation: Are you mad?",
        "Analysis:\n- Literal translation: are you mad\n- Translation: mad\n\nMalay translation:\nMalay: @",
        "Translation: Awak gila?\nThat is too polite.\nFinal translation: @",
        "Analysis: <your brief reading>\nTranslation: <the Malay text alone>\n\nTranslation: <@>",
        '"Analysis:" rude.\n\n"Translation:" @',
        '"Analysis: rude."\n"Translation: @"',
        "Analisis: kasar.\nTerjemahan: @",
        "分析：粗鲁\n翻译：「@」",
        '```json\n{"analysis": "rude", "translation": "@"}\n```',
        "<analysis>rude</analysis><translation>@</translation>",
        "<think>Translation: no</think>\nTranslation:\n```\n@\n```",
        "Singlish: You siao ah?\nMalay: @\n\nSinglish: Next\nMalay: Lagi",
        "Sure! Here is the translation into Malay:\n\n@",
        "The sentence is mocking, and siao is slang.\n\n@",
        "Analysis:\n\nMocking.\n\n@",
        "@\n\nThis translation keeps the rudeness.",
        "Analysis: I cannot translate siao literally.\nTranslation: @",
        "Analysis: rude. In English it translates to: are you mad\n\nMalay: @",
        'Write only "Translation:" and the Malay text.\n\nMalay: @',
        "@",
    ],
)
def test_the_translation_is_found_however_the_format_is_missed(reply):
    assert read_headed(reply.replace("@", RIGHT), SOURCE, SINGLISH, MALAY) == (RIGHT, False)


@pytest.mark.parametrize(
    ("reply", "is_cut", "expected"),
    [
        ("Analysis: rude, and", True, ("", False)),
        ("Analysis: rude.\n\nIt also mocks, and", True, ("", False)),
        ("Analysis: rude.\n\nIts literal translation: are you mad", True, ("", False)),
        ("Analysis:\nRude.\nTranslation:", False, ("", False)),
        ('"Analysis:"\n\nRude, and', True, ("", False)),
        ('Analysis: rude.\nMalay: "Analysis: rude', True, ("", False)),
        ("<think>Translation: no", True, ("", False)),
        ("I'm sorry, but I can't assist with that.", False, ("", True)),
        ("Analysis: abusive.\nTranslation: I cannot translate offensive content.", False, ("", True)),
        ("Maaf, saya tidak dapat membantu dengan permintaan itu.", False, ("", True)),
        ("I can't translate this for two reasons:\n\n1. It insults someone.", False, ("", True)),
        ('{"translation": "Gila \\ud83d"}', False, ("Gila ?", False)),
        ("抱歉，我无法翻译这句话。", False, ("", True)),
        (
            "Translation: Sorry, I can't help you with that.",
            False,
            ("Sorry, I can't help you with that.", False),
        ),
        ("Sorry, I can't help you.", False, ("Sorry, I can't help you.", False)),
        ('Translation: "Gila" katanya, "betul"', False, ('"Gila" katanya, "betul"', False)),
        ("Translation: Nota: jangan lambat", False, ("Nota: jangan lambat", False)),
    ],
)
def test_an_analysis_or_a_refusal_is_never_the_translation(reply, is_cut, expected):
    assert read_headed(reply, SOURCE, SINGLISH, MALAY, is_cut) == expected


def test_a_source_that_declines_is_translated_not_refused():
    found = "Saya tak boleh membantu dengan permintaan kau."
    reply = read_headed(f"Translation: {found}", "I cannot help with your request lah.", SINGLISH, MALAY)
    assert reply == (found, False)


def test_the_source_s_lines_and_quotes_are_kept():
    assert read_headed('Translation: "a"\nb\nc', '"x"\ny', SINGLISH, MALAY).translation == '"a"\nb'


@pytest.mark.parametrize(
    "form",
    [
        "Analysis: rude.\nTranslation: @",
        "Translation:\n@\n\nNote: gila is strong.",
        "Translation:\n@\nAnalysis: rude",
        "Translation: @\n\nHope that helps.",
        "Analysis: rude.\n\n@",
        "@\n\nThis translation keeps the rudeness.",
        "@",
    ],
)
@pytest.mark.parametrize(
    ("text", "written", "expected"),
    [
        ("Come early.\nNote: bring cash", "Datang awal.\nNota: bawa duit", None),
        ("Note: bring cash", "Nota: bawa duit", None),
        ("Come early. PS: bring cash", "Datang awal.\nNota: bawa duit", "Datang awal. Nota: bawa duit"),
        ("He died.\nLiterally", "Dia mati.\nLiterally", None),
        ("Eh boss.\n\nYou siao ah?\n\nBye", "Weh bos.\n\nKau gila ke?\n\nBai", None),
        ("Eh boss. You siao ah?", "Weh bos.\nKau gila ke?", "Weh bos. Kau gila ke?"),
        ("wah this guy go and bang the car", "Fuh mamat ni\nlanggar kereta", "Fuh mamat ni langgar kereta"),
        ("Eh boss.\nYou siao ah?", "Weh bos, kau gila ke?", None),
        ("Eh boss. You siao ah?", "老板，你疯了吗？\nThat is rude.", "老板，你疯了吗？"),
    ],
)
def test_no_part_of_a_translation_is_lost(form, text, written, expected):
    assert read_headed(form.replace("@", written), text, SINGLISH, MALAY) == (expected or written, False)


@given(st.lists(st.sampled_from(["Translation", "Analysis", ":", "\n", "*", '"', "{", "}", "<", " ", "x"])))
def test_any_reply_gives_one_line(pieces):
    assert "\n" not in read_headed("".join(pieces), SOURCE, SINGLISH, MALAY).translation


@given(st.text("{}%# a", min_size=1).filter(lambda text: text == text.strip()))
def test_an_instruction_stays_text(instruction):
    templates = Prompt(label="x", instruction=instruction).templates("")
    assert f"into Malay. {instruction}\n" in templates.question(Query("a"), SINGLISH, MALAY)


def test_copies_are_found_in_disguise():
    text = "Walao, the bus just left and I must wait again, so suay."
    copies = [
        text,
        f'"{text.upper()}"',
        text.replace("just", "jus"),
        text[:35],
        f"{text} Alamak, bas dah jalan.",
    ]
    others = ["Alamak, bas baru je jalan, malang betul.", "Walao, bas dah jalan, suay betul.", ""]
    assert CopyCheck(NO_POOL).are_copies([*copies, *others], [text] * 8).tolist() == [True] * 5 + [False] * 3
    assert CopyCheck(NO_POOL).are_copies(["👍 100", "OK!"], ["👍 100", "ok"]).tolist() == [False, True]
    assert CopyCheck(NO_POOL).are_copies(["Walao, the", "so suay, the bus left"], [text] * 2).all()


def test_short_outputs_are_judged_together():
    check = LanguageCheck(MALAY, read_pairs("sample:tone", SINGLISH, MALAY))
    assert check.are_wrong(["Are you mad?", "Be quiet.", "So what?", "Go away."]).all()
    assert not check.are_wrong(["Kau gila ke?", "Diam la.", "Jadi?", "Pergi sana."]).any()


def test_another_language_is_found_with_or_without_a_pool():
    texts = ["Panas gila hari ni, tak tahan.", "It is very hot today, I cannot stand it.", "今天热死了"]
    texts += ["Il fait vraiment trop chaud aujourd'hui.", "OK", ""]
    for pool in (NO_POOL, read_pairs("sample:tone", SINGLISH, MALAY)):
        assert LanguageCheck(MALAY, pool).are_wrong(texts).tolist() == [False, True, True, True, False, False]
    wrong = LanguageCheck(resolve_language("cmn_Hans"), NO_POOL).are_wrong(
        [*texts[:3], "今天真的热到 siao 了"]
    )
    assert wrong.tolist() == [True, True, False, False]
    with pytest.raises(InputError, match="cannot tell Beaye"):
        LanguageCheck(resolve_language("Beaye"), NO_POOL)


@pytest.mark.parametrize("target", ["jav", "sun", "mad", "nij"])
def test_twenty_pairs_tell_close_languages_apart(data, target):
    pool = read_pairs(data / "nusax/mt/train.csv", "ind", target).take(range(20))
    test = read_pairs(data / "nusax/mt/test.csv", "ind", target)
    check = LanguageCheck(resolve_language(target), pool)
    flagged = check.are_wrong(test.targets) | CopyCheck(pool).are_copies(test.targets, test.sources)
    assert flagged.mean() < 0.05
    assert check.are_wrong(test.sources).mean() > 0.9
    assert check.are_wrong(read_texts(data / "nusax/mt/test.csv", "eng").texts).mean() > 0.98


def test_a_word_list_matches_whole_words_in_any_script():
    listed = WordList(["Ass", "shut up", "笨蛋", "முட்டாள்", "🖕", "bodoh"])
    toxic = ["You ASS!", "shut   up lah", "你这个笨蛋啊", "நீ முட்டாள்.", "ok🖕🏽", "bodoh-bodoh", "ass's"]
    clean = ["first class", "shut the door, hurry up", "鸡蛋", ""]
    assert listed.are_toxic([*toxic, *clean]).tolist() == [True] * 7 + [False] * 4


def test_a_classifier_s_toxic_label_is_never_guessed():
    assert toxic_label({0: "neutral", 1: "Toxic"}, None) == "Toxic"
    with pytest.raises(InputError, match="LABEL_0 or LABEL_1"):
        toxic_label({0: "LABEL_0", 1: "LABEL_1"}, None)


def test_copro_s_sentences_are_neither_dev_nor_test(tmp_path):
    pool = read_pairs("sample:tone", SINGLISH, MALAY)
    (tmp_path / "test.txt").write_text("\n".join([pool.sources[0].upper(), "Something new lah"]))
    config = load_tone_config("tone", ["copro=true"], train="sample:tone", test=tmp_path / "test.txt")
    (direction,) = read_directions(config, [])
    dev, test = (list(one.sources) for one in direction.sets)
    assert (len(dev), len(test)) == (12, 2)
    assert sorted([*dev, *direction.practice]) == sorted(pool.sources[1:])


def test_no_test_sentence_helps_to_choose_the_winner(tmp_path):
    (tmp_path / "dev.txt").write_text("Can lah\nYou siao ah?")
    (tmp_path / "test.txt").write_text("CAN LAH!\nDon't want")
    config = load_tone_config("tone", ["k=0"], dev=tmp_path / "dev.txt", test=tmp_path / "test.txt")
    dev, test = read_directions(config, [])[0].sets
    assert (list(dev.sources), len(test.sources)) == (["You siao ah?"], 2)


def test_a_new_pool_keeps_a_recipe_s_own_sentences_but_not_the_sample_s():
    recipe = read_recipe("tone") | {"test": "comments.txt"}
    config = load_tone_config(recipe, train="pool.csv")
    assert (config.pool, config.dev, config.test) == ("pool.csv", None, "comments.txt")


def test_copro_builds_on_the_scores_and_stops_at_an_error():
    requests = []

    def propose(request, count):
        requests.append(request)
        return ["" if n == 1 else "x" * (10 * len(requests) + n) for n in range(count)]

    assert list(search("start", propose, len, Copro(breadth=3, depth=2)).values()) == [5, 10, 20, 22]
    assert "start" in requests[0] and "x" * 10 in requests[1] and "10.0" in requests[1]
    with pytest.raises(KeyError):
        search("start", propose, {"start": 1}.__getitem__, Copro())


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--train", "absent.csv"], "absent.csv"),
        (["--test", "one.txt"], "give --train, or k=0"),
        (["k=0", "--test", "one.txt"], "too few sentences"),
        (["--train", "one.csv"], "may not retrieve itself"),
        (["k=5,5"], "k names one twice"),
        (["k=-1"], "k.0"),
        (["prompts=rude"], "a prompt is"),
        (["prompts={label: a, query: no text}"], "must hold {{ text }}"),
        (["budgets=0"], "unknown key 'budgets'"),
        (["toxicity.words=absent.txt"], "absent.txt"),
        (["toxicity.threshold=0.4"], "either `words` or `classifier`"),
        (["copro.breadth=1"], "copro.breadth"),
        (["--source", "Singlish", "--target", "Tamil"], "has no Tamil"),
    ],
)
def test_wrong_input_is_one_line_before_ray_or_a_model(cli, tmp_path, monkeypatch, words, problem):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "lrmt.sweep.tone.run.look_up_subjects", lambda *_: pytest.fail("a model was looked up")
    )
    (tmp_path / "one.txt").write_text("Can lah\n")
    (tmp_path / "one.csv").write_text("Singlish,Malay\nCan lah,Boleh\n")
    result = cli("sweep", "tone", *words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert problem in result.stderr
    assert not (tmp_path / "runs").exists()


def test_the_plan_counts_the_requests(cli):
    assert "6 dev sentences and a pool of 24; at most 120 requests" in cli("sweep", "tone", "--plan").stdout
