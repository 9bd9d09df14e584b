"""The models of a sweep, with what is known of them before their weights load."""

from dataclasses import dataclass

from lrmt.engines.card import ModelCard
from lrmt.engines.openai_api import check_credentials
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.storage import Folder
from lrmt.sweep.config import GridConfig
from lrmt.translators.licences import read_licence
from lrmt.translators.model import Model
from lrmt.translators.setup import window_of


@dataclass(frozen=True)
class Subject:
    model: Model
    origin: Folder
    card: ModelCard | None
    """None behind an API."""
    tokenizer: ChatTokenizer

    @classmethod
    def look_up(cls, model: Model, config: GridConfig) -> "Subject":
        if model.is_remote:
            check_credentials()
        model, origin = model.found()
        if model.is_remote and not (max(config.budgets) or model.window):
            return cls(model, origin, None, ChatTokenizer.for_no_counting())
        model = model.pinned(origin)
        card = None if model.is_remote else model.card(origin)
        return cls(model, origin, card, model.chat_tokenizer(origin, config.templates.system_message()))

    def facts(self) -> dict[str, object]:
        """For the report. The weights are counted at 16 bits, as models are published."""
        if self.card is None:
            return {}
        licence = read_licence(self.model.name, self.model.hub_revision)
        return {"licence": licence, "bytes": 2 * self.card.num_parameters}

    @property
    def window(self) -> int:
        return window_of(self.model, self.card)
