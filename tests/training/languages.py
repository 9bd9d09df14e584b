"""Three invented languages with a known answer: word for word, but for the order of noun and adjective."""

import random
from itertools import product

WORDS = {
    "eng": [
        ["cat", "dog", "bird", "horse", "child", "farmer", "fish", "goat"],
        ["sees", "eats", "wants", "buys", "finds", "hears"],
        ["red", "big", "old", "good", "small", "wet"],
        ["stone", "boat", "house", "tree", "bread", "river", "door", "hat"],
    ],
    "ban": [
        ["meong", "kuluk", "kedis", "jaran", "rare", "tani", "ulam", "kambing"],
        ["nepukin", "ngajeng", "nagih", "numbas", "manggihin", "mireng"],
        ["barak", "ageng", "lingsir", "becik", "alit", "belus"],
        ["batu", "jukung", "umah", "taru", "jaja", "tukad", "lawang", "capil"],
    ],
    "fur": [
        ["gjat", "cjan", "uciel", "cjaval", "frut", "contadin", "pes", "cjavre"],
        ["viôt", "mangje", "vûl", "compre", "cjate", "sint"],
        ["ros", "grant", "vieli", "bon", "piçul", "bagnât"],
        ["clap", "barcje", "cjase", "arbul", "pan", "flum", "puarte", "cjapiel"],
    ],
}
MEANINGS = list(product(*(range(len(slot)) for slot in WORDS["eng"])))
random.Random(0).shuffle(MEANINGS)


def sentences(language, start, stop):
    """Those of different rows always differ, and those of the same row translate each other."""
    order = (0, 1, 2, 3) if language == "eng" else (0, 1, 3, 2)
    return [
        " ".join(WORDS[language][slot][one[slot]] for slot in order) + "." for one in MEANINGS[start:stop]
    ]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return str(path)


def write_table(path, start, stop, languages=("eng", "ban")):
    rows = zip(*([language, *sentences(language, start, stop)] for language in languages), strict=True)
    return write_lines(path, map("\t".join, rows))


def corpora(folder, size=300, languages=("eng", "ban")):
    spans = {"test": (0, 40), "dev": (40, 70), "train": (70, 70 + size)}
    return {name: write_table(folder / f"{name}.tsv", *span, languages) for name, span in spans.items()}
