"""From a study's recipe to its trials."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from lrmt.corpus.files import File
from lrmt.errors import InputError, suggest
from lrmt.report.studies import Arm
from lrmt.training.data import LOCATIONS, Bitexts, TrainingData
from lrmt.training.multiway import MULTIWAY_LOCATIONS, MultiwayRecipe
from lrmt.training.presets import overridden
from lrmt.training.recipe import STUDY, TrainingRecipe, method_names, parse_recipe
from lrmt.training.scratch import ScratchRecipe
from lrmt.training.studies.arms import Mix, augmented, mixes, round_label, usable_sizes
from lrmt.training.studies.data import StudyData
from lrmt.training.studies.settings import OWN, StudySettings
from lrmt.training.studies.trial import Trial, opposite
from lrmt.translators.seen import Seen
from lrmt.workbench.systems import System, systems_for

Backward = str | dict[str, Any]


def trial_recipe(settings: Mapping[str, Any], seed: int) -> TrainingRecipe:
    if misplaced := sorted(settings.keys() & (LOCATIONS | MULTIWAY_LOCATIONS | {"held_out_pairs"})):
        raise InputError(f"'{misplaced[0]}' belongs to the study, not to one of its models")
    if settings.get("method") == STUDY:
        raise InputError("a study's model cannot be a study")
    return parse_recipe({"seed": seed, **settings}, "the study's model")


def plan_trials(settings: StudySettings, data: StudyData) -> list[Trial]:
    """Each comes after those that it needs."""
    return _Planner(settings, data).plan()


class _Planner:
    def __init__(self, settings: StudySettings, data: StudyData) -> None:
        self.settings, self.data = settings, data
        self.recipe = trial_recipe(settings.model, settings.seed)
        self.trials: dict[str, Trial] = {}

    def plan(self) -> list[Trial]:
        settings = self.settings
        self._check()
        sizes = usable_sizes(settings.sizes, max(len(pair.train) for pair in self.data.seed.pairs))
        labels = set()
        for pairs in self._groups(self.recipe, self.data.seed.pairs):
            among = mixes(sizes, self.data.has_public(pairs))
            labels |= {mix.label for mix in among}
            for mix in among if settings.baselines else ():
                self._plain(settings.model, mix, pairs)
            for mix in augmented(settings, among):
                self._augment(mix, pairs)
        known = {"augment": labels, "per_trial": {trial.arm.label for trial in self.trials.values()}}
        for key, choices in known.items():
            if unknown := [label for label in getattr(settings, key) if label not in choices]:
                raise InputError(
                    f"{key}: no trial is labelled '{unknown[0]}'; {suggest(unknown[0], choices)}"
                )
        if self._augments and not any(trial.arm.addition for trial in self.trials.values()):
            raise InputError("no monolingual text is left for a language that the model translates into")
        if not self.trials:
            raise InputError("the study has no trial; leave baselines on")
        trials = list(self.trials.values())
        has_rivals = len({trial.arm.method for trial in trials}) > 1
        for trial in trials:
            trial.recipe.check_languages([one.source for one in self.data.seed.directions])
            for pair in trial.data.pairs:
                pair.is_dev_contested = has_rivals
        return trials

    @property
    def _augments(self) -> bool:
        return bool(self.settings.back_translation.rounds or self.settings.denoising)

    def _check(self) -> None:
        settings = self.settings
        has_text = any(settings.monolingual.values()) or settings.unused_seed
        if self._augments and not has_text:
            raise InputError("back-translation and denoising need monolingual.LANGUAGE=CORPUS or unused_seed")
        if has_text and not self._augments:
            raise InputError("to use the monolingual text, set back_translation.rounds=1 or denoising=true")
        if settings.denoising and not isinstance(self.recipe, ScratchRecipe):
            raise InputError(f"denoising needs a bilingual or multilingual model, not {self.recipe.method}")
        names = [_name(backward) for backward in settings.back_translation.backward]
        if len(set(names)) < len(names):
            raise InputError("two backward models have the same name")

    def _groups(self, recipe: TrainingRecipe, pairs: Sequence[TrainingData]) -> list[list[TrainingData]]:
        """The language pairs of each model."""
        return [list(pairs)] if isinstance(recipe, MultiwayRecipe) else [[one] for one in pairs if one.test]

    def _add(
        self,
        model: Mapping[str, Any],
        arm: Arm,
        data: Bitexts,
        backward: Mapping[str, Trial | System] | None = None,
    ) -> Trial:
        own = self.settings.per_trial.get(arm.label, {}) if model is self.settings.model else {}
        recipe = trial_recipe(overridden(model, own), self.settings.seed)
        if recipe.method != arm.method:
            raise InputError("per_trial cannot change the method")
        pair = None if isinstance(recipe, MultiwayRecipe) else data.pairs[0].name
        trial = Trial(arm, recipe, data, pair, backward or {})
        if (twin := self.trials.setdefault(trial.name, trial)).recipe.changes(recipe.model_dump(mode="json")):
            raise InputError(
                f"the study's model and a backward model are both {arm.method}; use `own` for it"
            )
        return twin

    def _plain(self, model: Mapping[str, Any], mix: Mix, pairs: Sequence[TrainingData]) -> list[Trial]:
        recipe = trial_recipe(model, self.settings.seed)
        parts = (self.data.parallel(mix, group) for group in self._groups(recipe, pairs))
        return [self._add(model, mix.arm(recipe.method), data) for data in parts if data.pairs]

    def _augment(self, mix: Mix, pairs: Sequence[TrainingData]) -> None:
        settings, method = self.settings, self.recipe.method
        data = self.data.with_monolingual(mix, pairs)
        wanted = [one for one in self.recipe.directions_of(data) if one.test and one.monolingual[1]]
        for backward in settings.back_translation.backward if wanted else ():
            trials: list[Trial] = []
            for number in range(1, settings.back_translation.rounds + 1):
                systems = (
                    _by_direction(trials, wanted) if trials else self._first(backward, mix, pairs, wanted)
                )
                arm = mix.arm(method, round_label(number, _name(backward)))
                before = trials[0].arm.addition if trials else ""
                trials = [self._add(settings.model, arm.model_copy(update={"after": before}), data, systems)]
        if settings.denoising and any(any(one.monolingual) for one in data.pairs):
            self._add(settings.model, mix.arm(method, "denoising"), data)

    def _first(
        self, backward: Backward, mix: Mix, pairs: Sequence[TrainingData], wanted: Sequence[TrainingData]
    ) -> Mapping[str, Trial | System]:
        if isinstance(backward, dict) or backward in (OWN, *method_names()):
            named = backward if isinstance(backward, dict) else {"method": backward}
            is_own = backward in (OWN, self.recipe.method)
            return _by_direction(self._plain(self.settings.model if is_own else named, mix, pairs), wanted)
        return {opposite(one): _outside(backward, one) for one in wanted}


def _name(backward: Backward) -> str | None:
    if isinstance(backward, dict):
        return str(backward.get("method"))
    return None if backward == OWN else PurePosixPath(str(File(backward))).name


def _by_direction(trials: Sequence[Trial], wanted: Sequence[TrainingData]) -> dict[str, Trial]:
    able = {one.name: trial for trial in trials for one in trial.recipe.directions_of(trial.data)}
    if lacking := [way for way in map(opposite, wanted) if way not in able]:
        raise InputError(f"back-translation needs a model for {lacking[0]}; set its directions to both")
    return {way: able[way] for way in map(opposite, wanted)}


def _outside(location: str, direction: TrainingData) -> System:
    system = systems_for(location, direction.target, [direction.source])[direction.source]
    seen = Seen([system.folder])
    if count := sum(map(seen.has_pair, direction.test.sources, direction.test.targets)):
        raise InputError(f"the backward model {File(location)} learned {count:,} of this study's test pairs")
    return system
