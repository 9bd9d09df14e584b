"""The translator of a run that lies inside this one, as the methods of `lrmt auto` do."""

from typing import Any, Literal

from pydantic import field_validator

from lrmt.storage import Folder
from lrmt.translators.spec import Spec, Translator, parse_spec


class NestedSpec(Spec):
    kind: Literal["nested"] = "nested"
    directory: str
    """What the files of `spec` are relative to."""
    spec: dict[str, Any]

    @field_validator("spec")
    @classmethod
    def _one_level(cls, spec: dict[str, Any]) -> dict[str, Any]:
        if spec.get("kind") in ("nested", "mbr"):
            raise ValueError(f"it cannot hold a translator of the kind {spec['kind']}")
        return spec

    def located(self, folder: Folder) -> tuple[Spec, Folder]:
        return parse_spec(self.spec), folder.subfolder(self.directory)

    def load(self, folder: Folder) -> Translator:
        spec, inner = self.located(folder)
        return spec.load(inner)

    def files(self) -> list[str]:
        return [f"{self.directory}/{name}" for name in parse_spec(self.spec).files()]


SPEC = NestedSpec
