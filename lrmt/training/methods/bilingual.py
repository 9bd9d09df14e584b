"""A transformer for one language pair, trained from scratch."""

from lrmt.training.scratch import ScratchRecipe

RECIPE = ScratchRecipe
