"""The attempts that need nothing but this machine's CPUs."""

from lrmt.auto.attempts import BLIND, Attempt
from lrmt.auto.settings import CURVE, AutoConfig
from lrmt.auto.split import Split
from lrmt.training.data import HELD_OUT_SHARE

# Fitted to whole commands on two cores of an AMD EPYC. Times are for a million characters.
START_SECONDS, TABLE_SECONDS, MONOLINGUAL_SECONDS, DECODING_SECONDS = 5.0, 7.0, 2.0, 11.0
TUNING_PASSES = 6  # what tuning costs, in translations of the dev set
IBM1_SHARE = 0.3
CURVE_SHARES = (8, 4, 2)
MIN_CURVE_PAIRS = 20


def statistical_attempts(config: AutoConfig, split: Split) -> list[Attempt]:
    """`phrase` and `ibm1` read the user's own files, so each is just what `lrmt train` makes of them."""
    train, dev, test = (split.characters[part] for part in ("train", "dev", "test"))
    tables = (1 if config.dev else 2) * _table_seconds(split, train)
    phrase = tables + decoding_seconds(_tuned(dev, split.pairs["dev"]) + dev + test)
    seconds = {"phrase": phrase, "ibm1": IBM1_SHARE * (tables + decoding_seconds(dev + test))}
    attempts = [
        Attempt(
            method,
            "train",
            config.training_recipe(method) | config.data_settings(),
            config.identity(method),
            START_SECONDS + seconds[method],
        )
        for method in seconds
        if method in config.methods
    ]
    # Tuned on a part of the training pairs, and tested on dev.
    blind = config.training_recipe("phrase") | split.training_settings(with_monolingual=True)
    blind |= {"dev": None, "test": split.corpus("dev"), "seed": config.seed}
    identity = config.identity("phrase")
    has_rivals = "phrase" in config.methods and len(config.methods) > 1
    if has_rivals or any(method == CURVE or method.endswith("-hints") for method in config.methods):
        attempts.append(Attempt(BLIND, "train", blind, identity, START_SECONDS + _blind_seconds(split, 1)))
    if CURVE in config.methods:
        shares = [share for share in CURVE_SHARES if split.pairs["train"] // share >= MIN_CURVE_PAIRS]
        attempts.append(
            Attempt(
                CURVE,
                "learning_curve",
                {"recipe": blind, "shares": shares},
                identity,
                START_SECONDS + sum(_blind_seconds(split, share) for share in shares),
                needs=BLIND,
                obstacle=None if shares else f"it needs {2 * MIN_CURVE_PAIRS} training pairs",
            )
        )
    return attempts


def _blind_seconds(split: Split, share: int) -> float:
    train, pairs = split.characters["train"] / share, split.pairs["train"] / share
    tuned = _tuned(HELD_OUT_SHARE * train, HELD_OUT_SHARE * pairs)
    return 2 * _table_seconds(split, train) + decoding_seconds(tuned + split.characters["dev"])


def _table_seconds(split: Split, characters: float) -> float:
    return 1 + (TABLE_SECONDS * characters + MONOLINGUAL_SECONDS * sum(split.monolingual.values())) / 1e6


def _tuned(characters: float, pairs: float) -> float:
    return TUNING_PASSES * characters * min(1, 1000 / max(pairs, 1))


def decoding_seconds(characters: float) -> float:
    return DECODING_SECONDS * characters / 1e6
