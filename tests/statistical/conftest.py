import pytest

from lrmt.statistical.phrase_training import PhraseSettings, train_phrase
from lrmt.statistical.prepared import Prepared
from tests.statistical import toy


@pytest.fixture(scope="session")
def systems():
    return train_phrase(Prepared.of(toy.pairs(600, 1)), toy.pairs(60, 2), PhraseSettings(tuning_rounds=2))


@pytest.fixture(scope="session")
def system(systems):
    return systems[0]
