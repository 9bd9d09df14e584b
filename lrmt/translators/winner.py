"""The winners of a run, as one translator."""

import os
from collections.abc import Sequence

from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.runs.folder import BEST, Run
from lrmt.runs.records import Translation, direction_name
from lrmt.translators.evaluation import spec_key
from lrmt.translators.spec import Spec, Translator, parse_spec


class RunTranslator:
    """Translates each direction with the system that won it on dev data, loaded on first use."""

    def __init__(self, run: Run) -> None:
        if not run.folder.exists(BEST):
            raise InputError(f"{run.folder} has no winner yet; finish the run first")
        self.folder = run.folder
        self._winners = run.folder.read_json(BEST)["directions"]
        self._loaded: dict[str, Translator] = {}

    def spec(self, source: Language | str, target: Language | str) -> Spec:
        direction = direction_name(resolve_language(source).code, resolve_language(target).code)
        if direction not in self._winners:
            known = ", ".join(self._winners) or "none"
            raise InputError(f"{self.folder} has no translator for {direction}; it has {known}")
        return parse_spec(self._winners[direction]["spec"])

    def translate(
        self, texts: Sequence[str], source: Language | str, target: Language | str
    ) -> list[Translation]:
        spec = self.spec(source, target)
        if (key := spec_key(spec)) not in self._loaded:
            self._loaded[key] = spec.load(self.folder)
        return self._loaded[key].translate(texts, resolve_language(source), resolve_language(target))


def load_translator(run: str | os.PathLike[str]) -> RunTranslator:
    return RunTranslator(Run.open(run))
