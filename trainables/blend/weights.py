"""Chooses a blend's weights on validation data, from a shortlist of items for each user."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from trainables.blend.model import degree_factors, on_host
from trainables.data import Ids, Interactions, TrainingData
from trainables.encoders import Model
from trainables.encoders.trend import item_trends
from trainables.evaluation.ranking import Lists
from trainables.kernels.topk import top_k
from trainables.metrics import cutoff
from trainables.metrics.accuracy import PerUser, is_clear_gain
from trainables.portable.mixture import standardise
from trainables.portable.ranking import hide, tie_priority
from trainables.portable.trend import apply_factors
from trainables.robustness import truly_seen

MOST_USERS = 12_000
"""The validation users whose lists choose the weights."""
NEAR_THE_BEST = 0.75
"""A member that scores below this share of the best one seldom helps, and starts with no weight."""

_SHARES = (0.1, 0.2, 0.35, 0.5)
_DEGREE_POWERS = (-0.12, -0.06, -0.03, 0, 0.03, 0.1, 0.3)
_TRENDS = (0.15, 0.3, 0.6, 1, 1.5)
_TREND_RECENCIES = (2, 6, 20, 60)
_MOST_MOVES = 12
_SCORES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Choice:
    """What validation decides of a blend."""

    weights: tuple[float, ...]
    degree_power: float = 0
    trend: float = 0
    trend_recency: float = 20

    def settings(self) -> dict[str, Any]:
        """Return the choice by its dotted keys."""
        own = {"encoder.weights": list(self.weights), "encoder.degree_power": self.degree_power}
        trend = {"time.trend": self.trend, "time.trend_recency": self.trend_recency}
        return own | trend if self.trend else own


def choose_weights(
    models: Sequence[Model],
    train: TrainingData,
    validation: Interactions,
    metric: str,
    with_trend: bool,
    device: torch.device,
) -> Choice:
    """Start from equal weights, and make the best small change for as long as it clearly gains.

    With few users, equal weights hold better on other users than fitted ones do.
    `models` must not have trained on `validation`.
    """
    shortlists = _Shortlists(models, train, validation, metric, with_trend, device)
    scores = functools.cache(shortlists.scores)
    alone = np.array([scores(Choice(tuple(row))).mean() for row in np.eye(len(models)).tolist()])
    best = Choice(_scaled(alone >= NEAR_THE_BEST * alone.max()))
    for _ in range(_MOST_MOVES):
        gaining = [
            choice
            for choice in _neighbours(best, with_trend)
            if is_clear_gain(scores(choice) - scores(best))
        ]
        if not gaining:
            break
        best = max(gaining, key=lambda choice: scores(choice).mean())
    return best


def _scaled(weights: np.ndarray) -> tuple[float, ...]:
    return tuple((weights / weights.sum()).round(3).tolist())


def _neighbours(choice: Choice, with_trend: bool) -> Iterator[Choice]:
    weights = np.array(choice.weights)
    for member in np.eye(len(weights)):
        more = [(1 - share) * weights + share * member for share in _SHARES]
        for changed in [*more, weights * (1 - member / 2), weights * (1 - member)]:
            if changed.any():
                yield replace(choice, weights=_scaled(changed))
    for power in _DEGREE_POWERS:
        yield replace(choice, degree_power=power)
    for recency in _TREND_RECENCIES if with_trend else ():
        for trend in _TRENDS:
            yield replace(choice, trend=trend, trend_recency=recency)


class _Shortlists:
    """Every member's standardised scores for the items that any of them ranks high."""

    def __init__(
        self,
        models: Sequence[Model],
        train: TrainingData,
        validation: Interactions,
        metric: str,
        with_trend: bool,
        device: torch.device,
    ) -> None:
        self._train, self._validation, self._metric = train, validation, metric
        self._seen = truly_seen(train.interactions, validation)
        self._users = np.flatnonzero(validation.user_degrees)
        self._trends = functools.cache(functools.partial(item_trends, train))
        # A strong trend lifts items from far down a member's own list.
        lifts = [None, self._trends(20)] if with_trend else [None]
        with torch.no_grad():
            scorers = [on_host(model.eval(), device) for model in models]
            blocks = np.array_split(
                self._users, -(-len(self._users) * train.n_items // _SCORES_AT_ONCE)
            )
            seen = self._seen.matrix()
            parts = [self._block(scorers, users, seen[users], lifts) for users in blocks]
        items = np.concatenate([items for items, _ in parts])
        is_new = np.diff(items, prepend=-1) > 0
        is_open = is_new & ~self._seen.contains(self._users[:, None], items)
        # Members often agree, so moving the repeats to the end saves about half of the columns.
        width = max(int(is_open.sum(1).max()), min(cutoff(metric), items.shape[1]))
        columns = np.argsort(~is_open, kind="stable")[:, :width]
        self._items = np.take_along_axis(items, columns, 1)
        self._is_closed = ~np.take_along_axis(is_open, columns, 1)
        self._scores = [
            np.take_along_axis(np.concatenate([own[k] for _, own in parts]), columns, 1)
            for k in range(len(models))
        ]
        self._factors = functools.lru_cache(2)(self._factors_of_items)

    def scores(self, choice: Choice) -> PerUser:
        """Return the metric for each user, of the blend that `choice` gives."""
        total = np.zeros(self._items.shape, np.float32)
        for weight, own in zip(choice.weights, self._scores, strict=True):
            if weight:
                total += weight * own
        if choice.degree_power or choice.trend:
            factors = self._factors(choice.degree_power, choice.trend, choice.trend_recency)
            total = apply_factors(total, factors)
        np.copyto(total, -np.inf, where=self._is_closed)
        columns = _top(total, cutoff(self._metric))
        best = np.take_along_axis(np.where(self._is_closed, -1, self._items), columns, 1)
        return Lists(self._seen, self._validation, self._users, best).ranks().per_user(self._metric)

    def _factors_of_items(self, degree_power: float, trend: float, recency: float) -> np.ndarray:
        factors = degree_factors(self._train, degree_power)
        return (factors * self._trends(recency) ** trend if trend else factors)[self._items]

    def _block(
        self, scorers: Sequence[Any], users: Ids, seen: Any, lifts: Sequence[np.ndarray | None]
    ) -> tuple[Ids, list[np.ndarray]]:
        """Return some users' shortlists, sorted and with repeats, and each member's scores."""
        scores = [standardise(score(users), seen) for score in scorers]
        tops = [
            _top(hide(own.copy() if lift is None else own * lift, seen), 3 * cutoff(self._metric))
            for own in scores
            for lift in lifts
        ]
        items = np.sort(np.hstack(tops))
        return items, [np.take_along_axis(own, items, 1) for own in scores]


def _top(scores: np.ndarray, k: int) -> Ids:
    """Return each row's k best columns."""
    width = scores.shape[1]
    priority = torch.from_numpy(tie_priority(width))
    return top_k(torch.from_numpy(scores), min(k, width), priority).numpy()
