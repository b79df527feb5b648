"""The best row on each dataset, its runner-up and the margin, over all of a folder's studies."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from study.report.page.records import Contest, Entry
from study.report.statistics.inference import LEVEL, Effect
from trainables.metrics import metric_look
from trainables.storage.records import EvaluationProtocol


class Standing(NamedTuple):
    """The first two among rows that were scored on the same pairs."""

    contest: Contest
    best: Entry
    second: Entry | None
    best_without_order: Entry | None
    """The best row that does not use the order of the pairs, if it is neither of those."""
    methods: int

    @property
    def title(self) -> str:
        """The dataset and the metric."""
        return f"{self.contest.dataset}, by {metric_look(self.contest.metric).title}"

    @property
    def about(self) -> str:
        """What was compared, in words."""
        protocol, splits = EvaluationProtocol(self.contest.protocol), self.contest.splits
        where = f"split {splits[0]}" if len(splits) == 1 else f"{len(splits)} splits"
        among = f"{self.methods} methods" if self.methods > 1 else "one method"
        caveat = " The epoch was chosen on test data." if protocol.chooses_on == "test" else ""
        return f"{protocol.scored_part.capitalize()} scores of {among}, on {where}.{caveat}"

    @property
    def shows_order(self) -> bool:
        """Whether a row that it names uses the order of the training pairs."""
        return any(entry and entry.uses_order for entry in (self.best, self.second))

    def score(self, entry: Entry) -> str:
        """Return a row's mean, as its table prints it."""
        return metric_look(self.contest.metric).text(_mean(entry))

    @property
    def margin(self) -> str:
        """The best mean minus the second."""
        assert self.second
        lead, base = _mean(self.best) - _mean(self.second), _mean(self.second)
        relative = f" ({lead / base:+.1%})" if base else ""
        return metric_look(self.contest.metric).text(lead, "+") + relative

    @property
    def certainty(self) -> str:
        """Whether the seeds tell the two apart."""
        assert self.second
        first, second = self.best.scores, self.second.scores
        if first.keys() != second.keys():
            return "The two have different seeds, so there is no interval."
        effect = Effect.of([first[repeat] - second[repeat] for repeat in first])
        if effect.interval is None:
            cause = "One seed" if effect.count == 1 else "The seeds do not vary"
            return f"{cause}, so there is no interval."
        low, high = (metric_look(self.contest.metric).text(end, "+") for end in effect.interval)
        verdict = "Ahead" if effect.interval[0] > 0 else "Too close to call"
        return f"{verdict}: {1 - LEVEL:.0%} interval {low} to {high}, over {effect.count} seeds."


def standings(entries: Iterable[Entry]) -> list[Standing]:
    """Return a standing for each set of scored pairs, by dataset and then the fullest first.

    A dataset that has scores under the usual protocol is shown by those alone.
    """
    by_contest = defaultdict(list)
    for entry in entries:
        by_contest[entry.contest].append(entry)
    usual = {each.dataset for each in by_contest if each.protocol == EvaluationProtocol.VALIDATION}
    found = [
        _standing(contest, rivals)
        for contest, rivals in by_contest.items()
        if contest.protocol == EvaluationProtocol.VALIDATION or contest.dataset not in usual
    ]
    return sorted(found, key=lambda each: (each.contest.dataset, -each.methods))


def _standing(contest: Contest, entries: Sequence[Entry]) -> Standing:
    """Rank the rows. The runner-up is of another method, if there is one.

    The highest point of a sweep would be a setting chosen on test data, so a sweep counts only
    for a method that has no other row.
    """
    by_method = defaultdict(list)
    sizes = Counter(entry.study for entry in entries if not entry.swept)
    for entry in sorted(entries, key=lambda each: -sizes[each.study]):  # link to the fullest table
        by_method[entry.method.method, entry.uses_order].append(entry)
    rows: list[Entry] = []
    for versions in by_method.values():
        versions = [each for each in versions if not each.swept] or versions
        # Studies share cells, and one may have only some of another's seeds.
        fullest = [each for each in versions if not any(each.cells < b.cells for b in versions)]
        rows += {each.cells: each for each in reversed(fullest)}.values()
    best, *others = sorted(rows, key=_mean, reverse=True)
    rivals = [each for each in others if each.method.method != best.method.method] or others
    second = next(iter(rivals), None)
    blind = next((each for each in (best, *others) if not each.uses_order), None)
    methods = len({entry.method.method for entry in entries})
    return Standing(contest, best, second, None if blind in (best, second) else blind, methods)


def _mean(entry: Entry) -> float:
    return statistics.fmean(entry.scores.values())
