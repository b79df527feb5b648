"""Which of the leading trials to blend, and the blends that have been tried."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from study.best.finished import Finished, seconds_to_blend, seconds_to_retrain
from study.best.record import Run
from trainables.blend.model import blend_of
from trainables.blend.weights import NEAR_THE_BEST
from trainables.cell.select import Selection
from trainables.data import SelectionData
from trainables.method import Method
from trainables.worker.failure import Failure

_MOST_MEMBERS = 8
_NEXT_TO_NOTHING = 0.05
"""A weak method is a member only if it takes at most this share of the blend's time."""


def seconds_to_use(members: Sequence[Finished]) -> float:
    """Estimate the time to blend these, and then to retrain them all."""
    return seconds_to_blend(members) + seconds_to_retrain(members)


class Blends:
    """Proposes blends, and remembers those that were started."""

    def __init__(
        self,
        run: Run,
        like: Selection,
        data: SelectionData,
        results: Path,
        fits_memory: Callable[[Method], bool],
    ) -> None:
        """`like` is any trial. `data` has ages unless the run is blind to time."""
        self._run, self._results, self.data = run, results, data
        self._fits_memory = functools.cache(
            lambda members: fits_memory(self.stage_of(members).method)
        )
        self.shortfall = "none fitted in the time"
        """Why there is no blend, if there is none."""
        self._like = replace(like, data_hash=data.fingerprint)
        self._started: set[tuple[str, ...]] = set()
        self.finished: list[Finished] = []

    def restore(self, trials: Sequence[Finished]) -> None:
        """Find the blends of these trials that earlier commands finished."""
        by_key = {each.stage.key: each for each in trials}
        for keys in self._run.record.blends:
            if by_key.keys() >= set(keys):
                members = [by_key[key] for key in keys]
                if self.stage_of(members).folder(self._results).finished:
                    self._started.add(_keys(members))
                    self._add(members)

    @property
    def best(self) -> Finished | None:
        """The best blend so far."""
        return max(self.finished, key=lambda each: each.score, default=None)

    def helpful(self) -> list[str]:
        """Return the labels of the entrants that the best blend uses."""
        used = self.best.used if self.best else []
        return [member.entrant.label for member, _ in used if member.entrant]

    def propose(self, leaders: Sequence[Finished], seconds: float) -> list[Finished]:
        """Return the members of a new blend that takes at most `seconds`, or none.

        `leaders` are the entrants' best trials, the best first.
        """
        leaders = [each for each in leaders if not each.stage.method.sources]
        members: list[Finished] = []
        for each in self._by_promise(leaders):
            is_worth_it = (
                each.score >= NEAR_THE_BEST * leaders[0].score
                or seconds_to_use([each]) <= _NEXT_TO_NOTHING * seconds
            )
            fits = len(members) < _MOST_MEMBERS and seconds_to_use([*members, each]) <= seconds
            if is_worth_it and fits and self._fits_memory((*members, each)):
                members.append(each)
        is_new = not any(set(_keys(members)) <= set(keys) for keys in self._started)
        return members if is_new and leaders and leaders[0] in members else []

    def start(self, members: Sequence[Finished]) -> Selection:
        """Note that this blend is being tried, and return its select stage."""
        self._started.add(_keys(members))
        self._run.save(blends=[*self._run.record.blends, list(_keys(members))])
        return self.stage_of(members)

    def finish(self, members: Sequence[Finished], failure: Failure | None) -> str:
        """Take in a blend that has ended, and return its outcome in a few words."""
        stage = self.stage_of(members)
        if failure and not failure.over_time:
            self.shortfall = f"it failed with {failure.message}"
        if not stage.folder(self._results).finished:
            return "stopped"
        self._add(members)
        return f"complete at {Finished(stage, self._results).score:.4f}"

    def _add(self, members: Sequence[Finished]) -> None:
        """Take in a blend that has finished, unless it came out as one of its members alone."""
        blend = Finished(self.stage_of(members), self._results, None, members)
        if len(blend.used) > 1 or blend.factors:
            self.finished.append(blend)
        else:
            self.shortfall = "none improved on its best member"

    def stage_of(self, members: Sequence[Finished]) -> Selection:
        """Return the select stage of the blend of these trials."""
        blend = Method("Blend", None, {"encoder.with_trend": self.data.train.ages is not None})
        return replace(self._like, method=blend_of([each.stage.method for each in members], blend))

    def _by_promise(self, leaders: Sequence[Finished]) -> list[Finished]:
        """Put first the leader and what has helped in a blend, then the best of each other kind."""
        helpful, groups, ranked = self.helpful(), set(), []
        for place, each in enumerate(leaders):
            assert each.entrant
            is_proven = place == 0 or each.entrant.label in helpful
            # The runner-up is often of the leader's kind, and still adds more than a weak method.
            is_more_of_a_kind = each.entrant.group in groups and place > 1
            ranked.append((not is_proven, is_more_of_a_kind, place))
            groups.add(each.entrant.group)
        return [leaders[place] for *_, place in sorted(ranked)]


def _keys(members: Sequence[Finished]) -> tuple[str, ...]:
    return tuple(each.stage.key for each in members)
