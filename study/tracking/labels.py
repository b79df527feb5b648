"""Tells each run of a cell, a search or a trial which studies use it, and gives it its own name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from study.results.records import PlanRecord
from study.tracking.runs import NAME, Run
from study.tracking.store import Store

_STUDY = "study."
_BEFORE_ENDING = " · "


def study_tag(study: str) -> str:
    """Return the tag on a study's runs, in the letters that MLflow allows."""
    return _STUDY + re.sub(r"[^\w.-]", "_", study)[:200]


def label_runs(store: Store, plans: Iterable[PlanRecord]) -> None:
    """Bring the tags and names up to date with the folder's plans."""
    users: dict[str | None, list[PlanRecord]] = defaultdict(list)
    for plan in (each for current in plans for each in (current, *current.earlier)):
        for key in {key for repeat in plan.repeats() for key in (repeat.key, repeat.search)}:
            users[key].append(plan)
    for kind in ("cell", "search", "trial"):
        # A trial's key is its search's, a slash and its number.
        runs = [(key.partition("/")[0], run) for key, run in store.runs[kind].items()]
        for (key, run), name in zip(runs, _distinct_names(runs, users), strict=True):
            ending = name.removeprefix(_plain_name(key, run)) or None
            store.update(run, tags=_plan_tags(run, users[key]) | {NAME: name, "ending": ending})


def _plan_tags(run: Run, plans: Sequence[PlanRecord]) -> dict[str, str | None]:
    studies = sorted({plan.study for plan in plans})
    earlier = filter(None, run.tags.get("studies", "").split(", "))
    tags: dict[str, str | None] = dict.fromkeys(map(study_tag, earlier))
    tags |= dict.fromkeys(map(study_tag, studies), "true")
    tags["studies"] = ", ".join(studies) or None
    if plans:
        tags["recipe"] = ", ".join(sorted({plan.recipe for plan in plans}))
        tags["dataset"] = run.tags.get("dataset", plans[0].dataset)
    return tags


def _distinct_names(
    runs: Sequence[tuple[str, Run]], users: Mapping[str | None, list[PlanRecord]]
) -> list[str]:
    """End names that are alike with a study's name or, if they are still alike, with their key."""
    names = [_plain_name(key, run) for key, run in runs]
    studies = [
        min((plan.study for plan in users[key]), key=_plainest, default="") for key, _ in runs
    ]
    for endings in (studies, [key[:6] for key, _ in runs]):
        places = [(run.experiment, name) for (_, run), name in zip(runs, names, strict=True)]
        alike = Counter(places)
        names = [
            f"{name}{_BEFORE_ENDING}{ending[:30]}" if ending and alike[place] > 1 else name
            for name, ending, place in zip(names, endings, places, strict=True)
        ]
    return names


def _plain_name(key: str, run: Run) -> str:
    """Return the run's name, which a user may have changed, without the ending that we gave it."""
    return run.tags.get(NAME, key).removesuffix(run.tags.get("ending", ""))


def _plainest(study: str) -> tuple[int, str]:
    return len(study), study
