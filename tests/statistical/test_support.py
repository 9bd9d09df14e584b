import numpy as np

from lrmt.corpus.pairs import Pairs
from lrmt.statistical.options import Options
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.support import Support


def test_a_word_is_supported_by_its_own_sentence_only():
    bitext = Prepared.of(
        Pairs(["red cat", "red dog", "big cat"], ["kucing abang", "asu abang", "kucing gedhe"])
    ).bitext
    source = bitext.source_words.encode([["red", "cat"], ["big", "dog"]])
    cat, dog = bitext.target_words.encode([["kucing", "asu"]]).values
    unknown = len(bitext.target_words) + 5
    options = Options.of_words(
        np.array([0, 0, 2, 2, 2, 2]), np.array([cat, dog, cat, dog, unknown, unknown]), {}
    )
    scores = Support.train(bitext).score(source, options, is_spelled=np.arange(6) == 5)
    assert scores[0] > 0 > scores[1] and scores[3] > 0 > scores[2]
    assert scores[5] > 0 > scores[4]
