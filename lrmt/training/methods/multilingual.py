"""One transformer for a group of languages, trained from scratch."""

from lrmt.training.data import Bitexts
from lrmt.training.multiway import MULTIWAY_LOCATIONS, MultiwayReader, MultiwayRecipe
from lrmt.training.scratch import ScratchRecipe


class MultilingualRecipe(MultiwayRecipe, ScratchRecipe):
    may_change = ScratchRecipe.may_change | MULTIWAY_LOCATIONS

    def read(self) -> Bitexts:
        return MultiwayReader(self).read()[0]


RECIPE = MultilingualRecipe
