"""The loop that each worker runs: step, score, save, and at last choose the model. No Ray in here."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import torch

from lrmt.errors import RunError
from lrmt.neural import schedule
from lrmt.neural.batching import example_table, lengths_of
from lrmt.neural.examples import Row
from lrmt.neural.network import Network
from lrmt.training.loop import checkpoints
from lrmt.training.loop.dev_chrf import dev_chrf
from lrmt.training.loop.events import write_events
from lrmt.training.loop.job import Job
from lrmt.training.loop.peers import Peers
from lrmt.training.loop.replica import Replica
from lrmt.training.loop.state import FITTED, MODEL, PROGRESS, STATE, Fitted, Point, State, Stop, read

POINTS_A_SCORE = 20


class Session:
    def __init__(self, job: Job, dev: Sequence[Row], peers: Peers) -> None:
        self.job, self.settings, self.folder, self.peers = job, job.settings, job.folder, peers
        self.dev_rows, self.dev = dev, example_table(job.learner.encode(dev, None) if dev else [])
        self.replica = Replica(self._build(), job.settings, peers, job.seed)
        stored = read(self.folder, STATE, State) if peers.is_first else None
        self.state = state = peers.from_first(stored) or State(identity=job.identity)
        if state.steps:
            checkpoints.restore(self.folder, state, self.replica)
        self._note(*job.notes)
        self.logged_points, self.saved_at, self.shown_at = len(state.history), state.seconds, -math.inf

    def _build(self) -> Network:
        torch.manual_seed(self.job.seed)
        return self.job.learner.build()

    def run(self, feed: Callable[[int], Iterator[pa.Table]]) -> None:
        """`feed` gives the examples of each step, from a given one on."""
        state, settings = self.state, self.settings
        steps, self.started = feed(state.steps), time.monotonic() - state.seconds
        left = settings.deadline - time.time() if settings.deadline else math.inf
        self.deadline = state.seconds + self.peers.from_first(left)
        self.warm: tuple[float, int] | None = None
        while not state.stopped:
            rate = self._learning_rate()
            self._step(next(steps), rate)
            self.warm = self.warm or (state.seconds, state.tokens)
            state.stopped = self._limit_reached()
            is_scored = bool(state.stopped) or state.steps % settings.eval_steps == 0
            if is_scored or state.steps % max(1, settings.eval_steps // POINTS_A_SCORE) == 0:
                loss, state.open_nll, state.open_targets = state.open_nll / state.open_targets, 0.0, 0
                state.history.append(
                    Point(step=state.steps, seconds=state.seconds, loss=loss, learning_rate=rate)
                )
            if is_scored:
                self._rank(state.history[-1])
            if is_scored or state.seconds - self.saved_at >= 60 * settings.checkpoint_minutes:
                self._save()
            self._show()
        self._finish()

    def _learning_rate(self) -> float:
        state, settings = self.state, self.settings
        if settings.schedule == "inverse-sqrt":
            return settings.learning_rate * schedule.inverse_sqrt(state.steps, settings.warmup_steps)
        if state.steps <= settings.warmup_steps:
            state.warmup_seconds = state.seconds
        span = self._last_second() - state.warmup_seconds
        time_left = 1 - (state.seconds - state.warmup_seconds) / span if span > 0 else 0.0
        share = schedule.linear(state.steps, settings.warmup_steps, self.job.steps, time_left)
        return settings.learning_rate * share

    def _step(self, examples: pa.Table, rate: float) -> None:
        state = self.state
        nll = self.replica.update(examples, state.steps, rate)
        self._require_finite(nll, "the loss or its gradient", state.steps + 1)
        state.steps += 1
        state.tokens += int(lengths_of(examples).sum())
        state.open_nll += nll
        state.open_targets += int(lengths_of(examples, "target").sum())
        # All workers go by one clock, or they would disagree about when to save and stop.
        own = time.monotonic() - self.started if self.peers.is_first else 0.0
        (state.seconds,) = self.peers.sum(torch.tensor([own], dtype=torch.float64, device=self.peers.device))

    def _limit_reached(self) -> Stop | None:
        if self.job.steps and self.state.steps >= self.job.steps:
            return "steps"
        return "minutes" if self.state.seconds >= self._last_second() else None

    def _last_second(self) -> float:
        """On the training's own clock. The first step is slow, so it does not count towards the pace."""
        state, (seconds, tokens) = self.state, self.warm or (self.state.seconds, self.state.tokens)
        pace = (state.seconds - seconds) / max(state.tokens - tokens, 1)
        return min(
            60 * (self.settings.minutes or math.inf), self.deadline - self.settings.closing_tokens * pace
        )

    def _score(self) -> tuple[float | None, float | None]:
        if not self.dev_rows:
            return None, None
        loss = self.replica.mean_loss(self.dev)
        self._require_finite(loss, "the dev loss", self.state.steps)
        if self.settings.select_by != "chrf++":
            return loss, None
        return loss, dev_chrf(self.replica, self.job.learner, self.dev_rows)

    def _cost(self, loss: float | None, chrf: float | None) -> float | None:
        """What the best checkpoint has least of; None if the dev set has no say."""
        return {"loss": loss, "chrf++": None if chrf is None else -chrf, "last": None}[
            self.settings.select_by
        ]

    def _rank(self, point: Point) -> None:
        state, settings = self.state, self.settings
        point.dev_loss, point.dev_chrf = self._score()
        cost = self._cost(point.dev_loss, point.dev_chrf)
        ranked = sorted([*state.best, (-point.step if cost is None else cost, point.step)])
        state.best = ranked[: settings.average_checkpoints]
        state.scores_since_best = 0 if ranked[0][1] == point.step else state.scores_since_best + 1
        if state.scores_since_best >= (settings.patience or math.inf):
            state.stopped = state.stopped or "patience"

    def _save(self) -> None:
        state, replica = self.state, self.replica
        if replica.micro_batch_tokens < self.settings.micro_batch_tokens:
            self._note(f"Memory ran out, so micro_batch_tokens was lowered to {replica.micro_batch_tokens}.")
        state.loss_scale = replica.scaler.get_scale() if replica.scaler.is_enabled() else None
        weights, moments = replica.export_weights(), replica.export_moments()
        if self.peers.is_first:
            total = sum(tensor.sum().item() for tensor in (*weights.values(), *moments.values()))
            self._require_finite(total, "a weight", state.steps)
            if points := state.history[self.logged_points :]:
                write_events(self.folder, points)
            checkpoints.save(self.folder, state, weights, moments)
        self.logged_points, self.saved_at = len(state.history), state.seconds

    def _show(self) -> None:
        state = self.state
        if self.peers.is_first and state.seconds - self.shown_at >= (2 if self.folder.is_local else 20):
            shown = {"step": state.steps, "seconds": state.seconds, "tokens": state.tokens}
            for point in state.history[-POINTS_A_SCORE * 2 :]:
                shown |= point.model_dump(include={"loss", "dev_loss", "dev_chrf"}, exclude_none=True)
            self.folder.write_json(PROGRESS, shown)
            self.shown_at = state.seconds

    def _finish(self) -> None:
        state = self.state
        self.replica.optimizer.state.clear()
        self.peers.gather(None)  # the first worker has written the last checkpoint
        self._choose()
        network = self.replica.network
        if self.replica.is_sharded:
            weights = self.replica.export_weights()
            if self.peers.is_first:
                network = self._build()
                network.load_state_dict(weights, strict=False)
        if self.peers.is_first:
            with checkpoints.writing(self.folder, MODEL) as directory:
                self.job.learner.save(network.cpu().eval(), directory)
            self.folder.write_json(FITTED, state.model_dump(include=set(Fitted.model_fields)), indent=None)

    def _choose(self) -> None:
        """Load the mean of the best checkpoints, or the best alone if that is better."""
        state = self.state
        least_cost, best_step = state.best[0]
        if len(state.best) > 1:
            state.chosen = sorted(step for _, step in state.best)
            checkpoints.load_mean(self.folder, state.chosen, self.replica)
            state.dev_loss, state.dev_chrf = self._score()
            cost = self._cost(state.dev_loss, state.dev_chrf)
            if cost is None or cost <= least_cost:
                return
            self._note(f"Step {best_step} alone scored better on dev than the mean of the best checkpoints.")
        checkpoints.load_mean(self.folder, [best_step], self.replica)
        point = next(point for point in state.history if point.step == best_step)
        state.chosen, state.dev_loss, state.dev_chrf = [best_step], point.dev_loss, point.dev_chrf

    def _note(self, *notes: str) -> None:
        self.state.notes = list(dict.fromkeys([*self.state.notes, *notes]))

    def _require_finite(self, value: float, what: str, step: int) -> None:
        if not math.isfinite(value):
            advice = "lower learning_rate" + (
                "" if self.replica.precision == "fp32" else " or set precision=fp32"
            )
            raise RunError(
                f"training stopped at step {step}: {what} is NaN or infinite, and that state was not saved; "
                f"{advice}, and choose another --out"
            )
