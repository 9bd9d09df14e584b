"""The translator behind each language of a synthetic corpus, and what identifies it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lrmt.config import read_recipe
from lrmt.corpus.files import Location
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.ray_runtime import has_cluster, max_gpus, start_ray
from lrmt.storage import Folder, fingerprint
from lrmt.translators.model import Model
from lrmt.translators.spec import Spec, parse_spec
from lrmt.translators.winner import load_translator

TranslatorSource = Location | tuple[Spec, Folder]
"""A run folder, a spec file, or a spec with the folder of its files, such as `zero_shot` gives."""

CLUSTER_FROM_TEXTS = 2000
_SPEED_SETTINGS = {"model": {"concurrency", "max_batch"}}


@dataclass(frozen=True)
class System:
    spec: Spec
    folder: Folder

    @property
    def model(self) -> Model | None:
        model = getattr(self.spec, "model", None)
        return model if isinstance(model, Model) else None

    @property
    def server(self) -> str | None:
        if not (self.model and self.model.is_remote):
            return None
        from lrmt.engines.openai_api import endpoint

        return endpoint()

    @cached_property
    def identity(self) -> str:
        """Covers what changes the translations, so that those of another system are never reused."""
        settings = self.spec.model_dump(mode="json", exclude=_SPEED_SETTINGS if self.model else None)
        return fingerprint(settings, self.server, [self._digest(name) for name in self.spec.files()])

    @cached_property
    def description(self) -> dict[str, str]:
        named = {"translator": self.identity, "kind": self.spec.kind, "server": self.server}
        if self.model:
            named |= {"model": self.model.name, "revision": self.model.revision}
        return {key: value for key, value in named.items() if value}

    def replicas(self, asked: int | None, num_texts: int) -> int | None:
        """None is this process. Unasked, a large job takes each GPU of the cluster in RAY_ADDRESS."""
        if asked and self.server:
            raise InputError("an API is called from this process: set --concurrency, not --replicas")
        if asked or self.server or not has_cluster() or num_texts < CLUSTER_FROM_TEXTS:
            return asked
        start_ray()
        return max_gpus() or None

    def _digest(self, name: str) -> str:
        """Directories hold weights, which their specs identify."""
        path = self.folder.path(name)
        if not self.folder.filesystem.get_file_info(path).is_file:
            return name
        return hashlib.sha256(self.folder.read_bytes(name)).hexdigest()


def systems_for(
    translator: TranslatorSource, source: Language, targets: Sequence[Language]
) -> dict[Language, System]:
    if isinstance(translator, tuple):
        return dict.fromkeys(targets, System(*translator))
    if Path(translator).is_file():
        return dict.fromkeys(targets, _from_file(Path(translator)))
    if "://" not in os.fspath(translator) and not Path(translator).exists():
        raise InputError(f"no run folder or spec file {translator}; name a hub model with --model")
    run = load_translator(translator)
    return {target: System(run.spec(source, target), run.folder) for target in targets}


def _from_file(path: Path) -> System:
    system = System(parse_spec(read_recipe(path)), Folder.at(path.parent))
    if not system.model:
        return system
    return System(system.spec.model_copy(update={"model": system.model.pinned(system.folder)}), system.folder)
