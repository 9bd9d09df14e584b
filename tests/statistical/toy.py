"""Two invented, related languages with a known answer: `k` becomes `h`, and adjectives follow their nouns."""

import random

from lrmt.corpus.pairs import Pairs

VERBS = {"sees": "mida", "eats": "pangan", "wants": "olo", "buys": "tuor"}
ADJECTIVES = {"red": "rara", "big": "bolon", "old": "tua", "good": "denggan"}


def nouns(count, seed):
    draw = random.Random(seed)
    syllables = [consonant + vowel for consonant in "kklmnpst" for vowel in "aeiou"]
    return sorted({"".join(draw.choices(syllables, k=4)) for _ in range(count)})


NOUNS = nouns(150, 0)


def pairs(count, seed, words=NOUNS):
    draw, sources, targets = random.Random(seed), [], []
    for _ in range(count):
        subject, thing = draw.sample(words, 2)
        verb, adjective = draw.choice(list(VERBS)), draw.choice(list(ADJECTIVES))
        number = draw.choice(["", f"{draw.randrange(99)} "])
        sources.append(f"{subject} {verb} {number}{adjective} {thing}.".capitalize())
        target = f"{subject} {VERBS[verb]} {number}{thing} {ADJECTIVES[adjective]}."
        targets.append(target.replace("k", "h").capitalize())
    return Pairs(sources, targets)


def translate(system, *texts):
    return [best.text for best, *_ in system.translate(texts)]
