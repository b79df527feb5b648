"""Decides what `best` tries next, and when it must stop. It is never handed test data.

First every method runs with its default settings, the cheapest first. Then the leaders are
searched. A trial starts only if there will still be time to blend the leaders and to retrain them.
"""

import math
from collections.abc import Sequence

from study.best.blends import Blends
from study.best.entrants import BASELINES
from study.best.finished import Finished, seconds_to_blend, seconds_to_retrain, winner
from study.best.lane import SECONDS_TO_START, Lane, pace_of
from study.best.record import Run
from trainables.data import SelectionData
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress

_FOR_DEFAULTS = 0.45
"""The share of a command's time in which methods that are still untried go first."""
_FOR_ONE_TRIAL, _FOR_THE_BLEND = 0.2, 0.4
"""The most of the budget that each may be expected to take."""
_OVERRUN = 1.5
"""A trial is ended when it has taken this many times its share."""
_TRIAL_AND_RETRAINING = 2.2
"""The time of both, as a multiple of the trial's."""
_ROOM_FOR_A_FIRST_BLEND, _ROOM_FOR_ANOTHER = 1.1, 0.7
"""Estimates are rough. A first blend is worth the risk of overrunning them, and no other is."""

_SECONDS_TO_REPORT = 5
_SECONDS_BETWEEN_LOOKS = 1
_TRIALS_OF_A_BASELINE = 10
_PLACE_OF_THE_UNTRIED = 3
_DOUBT_OF_A_BLIND_TWIN = 8
"""Its twin with recency weights is likely to be better, so it waits as if it cost more."""


class Race:
    """The trials and blends of one run, handed out as the time allows."""

    def __init__(self, run: Run, lanes: Sequence[Lane], blends: Blends) -> None:
        self.lanes, self.blends, self._run = lanes, blends, run
        self._owners: dict[Job, Lane] = {}
        self._blending: dict[Job, list[Finished]] = {}
        self._slots, self._seconds_at_start = 1, run.left()
        self._started: set[Job] = set()
        self._look_again_at, self._has_run_out = math.inf, False
        blends.restore([each for lane in lanes for each in lane.finished])
        self.favourite: Finished | None = None
        """What would win now."""
        self._choose_again()

    def leaders(self) -> list[Finished]:
        """Return each entrant's best trial, the best first."""
        return sorted(self._best_trials(), key=lambda each: -each.score)

    def baselines(self) -> list[Finished]:
        """Return the baselines' best trials, the best first."""
        return [each for each in self.leaders() if each.entrant and each.entrant.label in BASELINES]

    @property
    def is_over(self) -> bool:
        """Whether the winner must be chosen now, or nothing is left to try."""
        return self._has_run_out or (self.favourite is not None and self._spare_seconds() <= 0)

    def take(self) -> Job | None:
        """Return the next trial or blend. None means "not yet", unless `is_over`."""
        if self._run.left() > self._look_again_at or self.is_over:  # Tune asks many times a second
            return None
        job = self._next_job()
        self._look_again_at = math.inf if job else self._run.left() - _SECONDS_BETWEEN_LOOKS
        self._has_run_out = not (self._owners or self._blending)
        return job

    def load_data(self, job: Job) -> SelectionData:
        """Return the job's training and validation data."""
        return self._owners[job].search.data if job in self._owners else self.blends.data

    def record(self, job: Job, progress: Progress) -> None:
        """Show a trial's scores to its pruner, and note how many jobs really run at once."""
        self._started.add(job)
        self._slots = max(self._slots, len(self._started))
        if job in self._owners:
            self._owners[job].trials.record(job, progress)

    def should_stop(self, job: Job) -> bool:
        """Tell whether a trial was pruned, or the time is up."""
        return self.is_over or (job in self._owners and self._owners[job].trials.is_pruned(job))

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Take in a job's result, and return it in a few words."""
        self._started.discard(job)
        self._look_again_at = math.inf
        if job in self._blending:
            outcome = self.blends.finish(self._blending.pop(job), failure)
        else:
            # Nothing can end a trial within compiled code, so one may come too late to retrain.
            left = self._run.left() if self.favourite else math.inf
            outcome = self._owners.pop(job).finish(job, failure, left)
        self._choose_again()
        return outcome

    def _choose_again(self) -> None:
        """Let the favourite give way only to a model that can still be retrained in time."""
        found, room = [*self._best_trials(), *self.blends.finished], self._run.left()
        if before := self.favourite:
            found = [each for each in found if each is before or each.seconds_to_test <= room]
        self.favourite = winner(found) if found else before
        own = self.favourite.seconds_to_test if self.favourite else 0
        self._seconds_to_close = self._with_baselines(own)

    def _best_trials(self) -> list[Finished]:
        return [best for lane in self.lanes if (best := lane.best)]

    def _with_baselines(self, seconds: float) -> float:
        """Add the baselines' cells, which run beside the winner's if there is room."""
        others = [each.seconds_to_test for each in self.baselines() if each is not self.favourite]
        return max(seconds, *others, (seconds + sum(others)) / self._slots) + _SECONDS_TO_REPORT

    def _spare_seconds(self) -> float:
        """Return the time that would be left after the final cells, if the favourite won now."""
        return self._run.left() - self._seconds_to_close

    def _next_job(self) -> Job | None:
        if self._blending:
            (members,) = self._blending.values()
            return self._trial(min(self._spare_seconds(), self._seconds_before_retraining(members)))
        most = _FOR_THE_BLEND * self._run.budget
        if wanted := self.blends.propose(self.leaders(), most):
            before_blending = self._seconds_before_retraining(wanted) - seconds_to_blend(wanted)
            job = self._trial(before_blending)
            if job or (self._owners and before_blending > 0):  # one may improve on a member
                return job
        room = self._run.left() - self._with_baselines(0)
        room *= _ROOM_FOR_ANOTHER if self.blends.finished else _ROOM_FOR_A_FIRST_BLEND
        if members := self.blends.propose(self.leaders(), min(most, room)):
            return self._blend(members)
        return self._trial(self._spare_seconds())

    def _seconds_before_retraining(self, members: Sequence[Finished]) -> float:
        return self._run.left() - self._with_baselines(seconds_to_retrain(members))

    def _blend(self, members: list[Finished]) -> Job:
        stage, results = self.blends.start(members), members[0].results
        labels = ", ".join(each.entrant.label for each in members if each.entrant)
        needs = stage.method.needs(self.blends.data.train)
        job = Job(stage, results, f"blend of {labels}", needs, self._spare_seconds())
        self._blending[job] = members
        return job

    def _trial(self, seconds: float) -> Job | None:
        """Start the most promising trial that ends within `seconds`, and could be retrained."""
        retrainable = (self._run.left() - _SECONDS_TO_REPORT) / _TRIAL_AND_RETRAINING
        share, pace = _FOR_ONE_TRIAL * self._run.budget, pace_of(self.lanes)
        longest = min(retrainable, share)
        allowed: float | None = min(self._spare_seconds(), retrainable, _OVERRUN * share)
        lanes = self._by_promise(pace)
        if self.favourite is None and not self._owners:  # there must be some model
            lanes, seconds, longest, allowed = list(self.lanes), math.inf, math.inf, None
        for lane in lanes:
            if job := lane.take(seconds, longest, pace):
                job.seconds_allowed = allowed
                self._owners[job] = lane
                return job
        return None

    def _by_promise(self, pace: float) -> list[Lane]:
        """Order the lanes, so that the time that each gets falls off with its place."""
        places = {each.entrant: place for place, each in enumerate(self.leaders(), start=1)}
        helpful = self.blends.helpful()
        is_early = self._run.left() > (1 - _FOR_DEFAULTS) * self._seconds_at_start

        def turn(lane: Lane) -> tuple[bool, float]:
            label, place = lane.entrant.label, places.get(lane.entrant, _PLACE_OF_THE_UNTRIED)
            if label in helpful or (label in BASELINES and lane.count < _TRIALS_OF_A_BASELINE):
                place = min(place, 2)
            if lane.finished:
                seconds = (lane.count + 1) * (lane.usual_seconds + SECONDS_TO_START)
                return is_early, seconds * place**1.5
            seconds = lane.seconds_to_wait(lane.search.first, pace)
            if lane.entrant.has_weighted_twin and label not in BASELINES:
                seconds *= _DOUBT_OF_A_BLIND_TWIN
            return False, seconds * place**1.5

        return sorted((lane for lane in self.lanes if lane.finished or not lane.is_busy), key=turn)
