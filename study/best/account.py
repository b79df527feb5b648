"""Says what `best` chose, by how much, how sure that is, and what it did not try."""

from collections import defaultdict
from collections.abc import Iterator

from study.best.finished import Finished
from study.best.race import Race
from study.report.statistics.inference import LEVEL, Effect
from trainables.metrics import metric_title
from trainables.metrics.accuracy import PerUser
from trainables.storage.folder import Folder


def account_of_choice(race: Race, chosen: Finished) -> list[str]:
    """Return the sentences that validation data can give."""
    trials = sum(lane.count for lane in race.lanes)
    among = f"{counted(trials, 'trial')} of {counted(len(race.leaders()), 'method')}"
    if blends := len(race.blends.finished):
        among += f" and {counted(blends, 'blend')}"
    metric = metric_title(chosen.stage.select_on)
    return [
        f"The winner is {describe(chosen)}.",
        f"Its validation {metric} is {chosen.score:.4f}, which flatters it, "
        f"since it was chosen among {among}.",
        *_against_the_runner_up(race, chosen),
        *_not_tried(race),
    ]


def account_of_test(winner: Folder, baseline: Folder, label: str, metric: str) -> str:
    """Compare the winner's finished cell with that of the strongest baseline."""
    own, other = (each.ranks()["test"].per_user(metric) for each in (winner, baseline))
    text = f"Its test {metric_title(metric)} is {own.mean():.4f}"
    if winner == baseline:
        return f"{text}."
    return (
        f"{text}, against {other.mean():.4f} for {label}, the best baseline on validation: "
        f"{_difference(own, other)}."
    )


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in `1 trial` or `2 trials`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def describe(found: Finished) -> str:
    """Name a trial's method, or a blend's members with their weights."""
    if found.entrant:
        return found.entrant.label
    if len(found.used) == 1:
        text = describe(found.used[0][0])
    else:
        shares = ", ".join(f"{weight:.0%} {describe(member)}" for member, weight in found.used)
        text = f"a blend of {shares}"
    factors = found.factors
    return f"{text}, with a factor for each item's {' and '.join(factors)}" if factors else text


def _against_the_runner_up(race: Race, chosen: Finished) -> Iterator[str]:
    others = [each for each in race.leaders() if each is not chosen]
    if race.blends.best and chosen.entrant:
        others.append(race.blends.best)
    rival = max(others, key=lambda each: each.score, default=None)
    if rival is None:
        return
    text = f"The best {'other' if chosen.entrant else 'single method'} was {describe(rival)}"
    text += f", with {rival.score:.4f}"
    if chosen.per_user is not None and rival.per_user is not None:
        text += f": {_difference(chosen.per_user, rival.per_user)}"
    yield f"{text}."
    if rival.score > chosen.score:
        yield "That lead is under one standard error, so the simpler model was taken."


def _difference(own: PerUser, other: PerUser) -> str:
    effect = Effect.of(own - other, "users")
    text = f"a difference of {effect.mean:+.4f}"
    if effect.interval is None:
        return text
    low, high = effect.interval
    return f"{text} ({1 - LEVEL:.0%} interval {low:+.4f} to {high:+.4f}, over {len(own):,} users)"


def _not_tried(race: Race) -> Iterator[str]:
    labels_by_cause = defaultdict(list)
    for lane in race.lanes:
        if not lane.finished:
            labels_by_cause[lane.obstacle or "needs more time"].append(lane.entrant.label)
    for cause, labels in labels_by_cause.items():
        yield f"Not tried ({cause}): {', '.join(labels)}."
    untuned = [lane for lane in race.lanes if lane.finished and lane.count == 1]
    if labels := [lane.entrant.label for lane in untuned if lane.search.ranges]:
        yield f"Tried only with default settings: {', '.join(labels)}."
    if not race.blends.finished:
        yield f"No blend competed, since {race.blends.shortfall}."
