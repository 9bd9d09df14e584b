"""A plan as `lrmt sweep --plan` prints it."""

from collections.abc import Iterator

from lrmt.engines.sharding import kv_gib, weights_gib
from lrmt.report.tables import Column, Row, Table
from lrmt.sweep.plan import Plan
from lrmt.translators.setup import attention_of

COLUMNS = (
    Column.number("Tokens", "tokens", "{:,}"),
    Column.number("KV GiB", "kv_gib"),
    Column.text("Engine", "engine"),
    Column.text("Attention", "attention"),
    Column.number("GPUs", "gpus", "{}"),
    Column.text("Sharding", "sharding"),
)


def describe(plan: Plan) -> str:
    simulation, hardware = plan.simulate(), plan.hardware
    lines = [
        f"Cells: {plan.num_cells:,} in {plan.num_ladders:,} ladders, dev and test counted apart; "
        f"at most {plan.num_distinct_cells:,} differ and are computed.",
    ]
    for name, card in plan.cards.items():
        dtype = next(setup.dtype for (model, _), (setup, _) in plan.rungs.items() if model == name)
        weights = f": {weights_gib(card, dtype):.1f} GiB of weights in {dtype}" if card and dtype else ""
        lines += ["", name + weights, Table("plan", name, COLUMNS, list(_rows(plan, name))).text()]
    lines += [
        "",
        f"Prefix tokens prefilled: {simulation.prefilled_tokens:,} with reuse. Without reuse: "
        f"{plan.prefill_per_cell:,} at one prefill a cell, {plan.prefill_per_sentence:,} at one a sentence.",
    ]
    if hardware.gpus:
        lines += [
            f"Estimate, from arithmetic at H100 speed and not measured: "
            f"{simulation.slot_seconds / 3600:,.1f} GPU-hours, {_duration(simulation.seconds)} "
            f"on {hardware.gpus} GPUs of {hardware.gpu_gib:.0f} GiB. COMET is extra.",
            f"Estimate for one vLLM job a cell: {plan.job_per_cell_gpu_seconds / 3600:,.1f} GPU-hours.",
        ]
    else:
        lines.append(
            f"Estimate, from arithmetic and not measured: 0 GPU-hours, "
            f"{_duration(simulation.seconds)} without a GPU."
        )
    return "\n".join([*lines, *plan.notes])


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def _rows(plan: Plan, name: str) -> Iterator[Row]:
    """The budgets that are filled, and the longest rung."""
    card, sizes = plan.cards[name], sorted(tokens for model, tokens in plan.rungs if model == name)
    for tokens in (size for size in sizes if size in plan.config.budgets or size == sizes[-1]):
        setup, num_tokens = plan.rungs[name, tokens]
        yield {
            "tokens": tokens,
            "kv_gib": kv_gib(card, num_tokens, setup.dtype) if card and setup.dtype else None,
            "engine": setup.engine,
            "attention": attention_of(setup.model, card, num_tokens),
            "gpus": setup.gpus,
            "sharding": str(setup.sharding) if setup.sharding.size > 1 else None,
        }
