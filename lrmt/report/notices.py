"""What a reader must know before trusting a run's scores."""

from collections.abc import Mapping, Sequence

from lrmt.metrics.comet_languages import outside_encoder
from lrmt.report.board import language_name, languages_of
from lrmt.report.results import Results, grouped
from lrmt.report.systems import System, choose, short_model

FEW_SENTENCES = 30


def warnings_of(results: Results, systems: Mapping[str, Sequence[System]]) -> list[str]:
    return [
        *_about_rows(results),
        *_about_winners(systems),
        *_about_attention(results),
        *_about_comet(results),
    ]


def _about_rows(results: Results) -> list[str]:
    scored, notices = list({one.cell.id: one for one in results.scored}.values()), []
    if results.incomplete:
        notices.append(
            f"Incomplete cells: {len(results.incomplete):,} of {len(scored):,}. They cannot win, and "
            "the figures and tables leave them out. Resume the run to finish them."
        )
    sentences = sum(one.scores.sentences for one in scored)
    if failing := [one for one in scored if one.scores.failed]:
        error = next(filter(None, results.rows(failing[0].cell)["error"].to_pylist()), "")
        notices.append(
            f"Failed sentences: {sum(one.scores.failed for one in failing):,} of {sentences:,}. They are "
            f"scored as empty translations. The first error: {error[:200]!r}"
        )
    if capped := sum(one.scores.capped for one in scored):
        notices.append(f"Outputs that reached the length limit: {capped:,} of {sentences:,}.")
    if few := [
        one.cell.sentences
        for one in scored
        if one.cell.split == "test" and one.cell.sentences < FEW_SENTENCES
    ]:
        notices.append(
            f"Test sentences: only {min(few)}. With so few, intervals and p-values are too confident."
        )
    return notices


def _about_winners(systems: Mapping[str, Sequence[System]]) -> list[str]:
    undecided, beaten = [], []
    for entrants in systems.values():
        winner, direction = choose(entrants), languages_of(entrants[0].cell)
        copying = next((one.test for one in entrants if one.is_baseline), None)
        if winner is None:
            undecided.append(direction)
        elif copying and winner.test and not winner.is_baseline:
            low, _ = (winner.test.estimate("chrf++") - copying.estimate("chrf++")).interval
            beaten += [direction] if low <= 0 else []
    notices = []
    if undecided:
        notices.append(f"No winner for {', '.join(undecided)}: no complete system has dev translations.")
    if beaten:
        notices.append(
            f"The winner is not significantly better than copying the source: {', '.join(beaten)}."
        )
    return notices


def _about_attention(results: Results) -> list[str]:
    plain = grouped((cell for cell in results.cells if cell.attention == "plain"), lambda cell: cell.model)
    return [
        f"{short_model(model)} ran with plain attention from {min(cell.budget or 0 for cell in cells):,} "
        "tokens up, where the model asks for Dual Chunk Attention. A drop there may come from that."
        for model, cells in plain.items()
    ]


def _about_comet(results: Results) -> list[str]:
    if "comet" not in results.metrics:
        return []
    notices = []
    codes = (code for cell in results.distinct for code in (cell.source_language, cell.target_language))
    if outside := outside_encoder(*codes):
        notices.append(
            f"Outside the languages of COMET's encoder: {', '.join(map(language_name, outside))}. COMET is "
            "unreliable for them, and it never picks a winner."
        )
    if any(one.scores.is_complete and "comet" not in one.estimates for one in results.scored):
        notices.append("Some cells have no COMET score yet; `lrmt report RUN --comet` adds it.")
    return notices
