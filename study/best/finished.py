"""Finished select stages: what each would cost to use, and which of them wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from study.best.entrants import Entrant
from trainables.cell.select import Selection
from trainables.metrics.accuracy import PerUser, is_clear_gain
from trainables.storage.folder import Folder
from trainables.storage.records import SelectionResult

_MORE_PAIRS = 1.12
"""Retraining adds the validation pairs."""
_PASSES_TO_BLEND = 1.5
"""A blend's select stage builds a member again, scores a sample of users, and then all of them."""
_SECONDS_A_JOB = 1.0


@dataclass(frozen=True, eq=False)
class Finished:
    """A trial, or a blend of trials, that has its validation score."""

    stage: Selection
    results: Path
    entrant: Entrant | None = None
    """None for a blend."""
    members: Sequence["Finished"] = ()

    @cached_property
    def folder(self) -> Folder:
        """The select stage's folder."""
        return self.stage.folder(self.results)

    @cached_property
    def result(self) -> SelectionResult:
        """The select stage's result."""
        return self.folder.selection_result()

    @property
    def score(self) -> float:
        """The validation score."""
        return self.result.metrics[self.stage.select_on]

    @cached_property
    def per_user(self) -> PerUser | None:
        """Each validation user's score. A stage from the first release has none."""
        ranks = self.folder.ranks().get("validation")
        return ranks.per_user(self.stage.select_on) if ranks else None

    @cached_property
    def used(self) -> list[tuple["Finished", float]]:
        """A blend's members whose weight is above 0, the heaviest first."""
        pairs = zip(self.members, self.result.chosen.get("encoder.weights", ()), strict=True)
        return sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])

    @property
    def factors(self) -> list[str]:
        """What a blend multiplies each item's score by."""
        chosen = self.result.chosen
        factors = ["trend"] if chosen.get("time.trend") else []
        if power := chosen.get("encoder.degree_power"):
            factors.append("popularity" if power > 0 else "rarity")
        return factors

    def trails(self, other: "Finished") -> bool:
        """Tell whether `other` is ahead by more than the noise between users."""
        if self.per_user is None or other.per_user is None:
            return other.score > self.score
        return is_clear_gain(other.per_user - self.per_user)

    @property
    def seconds_to_test(self) -> float:
        """The time that its cell still needs: any inspection, the retraining, and the scoring."""
        if self.members:
            return seconds_to_retrain([member for member, _ in self.used])
        return seconds_to_retrain([self]) + (0 if self.result.inspected else self.seconds_to_load)

    @property
    def seconds_to_load(self) -> float:
        """The time to have its model again and to score it."""
        return self.seconds_a_pass + (0 if self.folder.weights.exists() else self.seconds_to_train)

    @property
    def seconds_to_train(self) -> float:
        """The time of its epochs up to the best one."""
        result = self.result
        return result.history[result.best_epoch - 1].seconds if result.history else 0

    @property
    def seconds_a_pass(self) -> float:
        """The time to build or fit its model, and to score every user once."""
        history, seconds = self.result.history, self.result.wall_seconds
        if not history:
            return seconds
        # The gaps between epochs are their own scorings, which no later stage repeats.
        first_to_last = history[-1].timestamp - history[0].timestamp
        gaps = max(0, first_to_last - (history[-1].seconds - history[0].seconds))
        outside_epochs = seconds - history[-1].seconds
        return max(outside_epochs - gaps, outside_epochs / (len(history) + 1))


def seconds_to_retrain(members: Sequence[Finished]) -> float:
    """Estimate the time to retrain these on all training pairs, one after another, and score."""
    seconds = sum(each.seconds_to_train + each.seconds_a_pass for each in members)
    return _SECONDS_A_JOB + _MORE_PAIRS * seconds


def seconds_to_blend(members: Sequence[Finished]) -> float:
    """Estimate the time of the select stage of a blend of these."""
    more = (_PASSES_TO_BLEND - 1) * sum(each.seconds_a_pass for each in members)
    return _SECONDS_A_JOB * (1 + len(members)) + more + sum(m.seconds_to_load for m in members)


def winner(simplest_first: Sequence[Finished]) -> Finished:
    """Return the simplest that is within one standard error of the best.

    With many users that is the best itself. With few, a small lead is likely to be luck.
    """
    best = max(simplest_first, key=lambda each: each.score)
    return next(each for each in simplest_first if not each.trails(best))
