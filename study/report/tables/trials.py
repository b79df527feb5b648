"""What a study's searches tried and found: every trial, and the winners as a study file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import tomli_w

from search_spaces.schema.ranges import Range
from study.display.names import dataset_title
from study.report.scores import all_scores, marked_title, recipe_columns
from study.results.records import PlanRecord, RepeatRecord, RowRecord, TrialRecord, Winner
from study.results.study_record import StudyRecord
from trainables.metrics import metric_title


@dataclass(frozen=True)
class RowSearch:
    """One row's search on one split, cut to the plan's number of trials."""

    plan: PlanRecord
    row: RowRecord
    repeat: RepeatRecord
    ranges: dict[str, Range]
    trials: list[TrialRecord]
    note: str
    superseded: bool

    @property
    def score_title(self) -> str:
        """The name of the score that trials are compared by."""
        return f"validation {metric_title(self.plan.selection_metric)}"

    @property
    def place(self) -> str:
        """The dataset and the split, in words."""
        return f"{dataset_title(self.plan)}, split {self.repeat.split_seed}"

    @property
    def scored(self) -> list[TrialRecord]:
        """The trials that have a score, pruned ones too."""
        return [trial for trial in self.trials if trial.value is not None]


def row_searches(record: StudyRecord) -> list[RowSearch]:
    """Return the study's searches. One that several plans share goes with the newest."""
    found, known = [], set()
    for scores in all_scores(record):
        plan = scores.plan
        for row in plan.rows:
            for key, repeat in {repeat.search: repeat for repeat in row.cells}.items():
                search = record.searches.get(key or "")
                if search is None or (scores.earlier and key in known):
                    continue
                known.add(key)
                trials = search.trials[: plan.trials]
                found.append(
                    RowSearch(
                        plan, row, repeat, search.ranges, trials, scores.note, scores.superseded
                    )
                )
    return found


def winner_lines(searches: Sequence[RowSearch]) -> Iterator[str]:
    """Yield each search's winner, for the terminal."""
    for each in searches:
        winner = each.repeat.winner
        if winner is None or each.superseded or winner.trial >= len(each.trials):
            continue
        trial = each.trials[winner.trial]
        values = [
            f"{key}={value}" + (" (at the edge)" if key in winner.edges else "")
            for key, value in trial.values.items()
        ]
        yield (
            f"{marked_title(each.row)} on {each.place}: trial {trial.number} won with "
            f"{each.score_title} {trial.value:.4f}\n  {', '.join(values)}"
        )


def trials_frame(searches: Sequence[RowSearch]) -> pd.DataFrame:
    """Return the lines of `trials.csv`."""
    keys = dict.fromkeys(key for each in searches for key in each.ranges)
    lines = [
        {
            "dataset": each.plan.dataset,
            "method": each.row.title,
            "trial": trial.number,
            "state": trial.state,
            "value": trial.value,
            **{key: trial.values.get(key) for key in keys},
            "data.split_seed": each.repeat.split_seed,
            "epochs": len(trial.best_so_far),
            **recipe_columns(each.plan),
            "uses_order": each.row.uses_order,
            "note": "; ".join(filter(None, [each.note, trial.error])),
        }
        for each in searches
        for trial in each.trials
    ]
    return pd.DataFrame(lines, dtype=object)


def winner_files(searches: Sequence[RowSearch]) -> dict[str, bytes]:
    """Return a study file for each split, which runs the winners on that split.

    A study has one task, recipe, metric of selection and set of `data.` values. Winners that
    differ in these get a file of their own, numbered from 2.
    """
    by_name: dict[str, dict[tuple, dict[str, Any]]] = {}
    for each in searches:
        if each.repeat.winner:
            plan = each.plan
            studies = by_name.setdefault(
                f"winners-{plan.dataset}-split{each.repeat.split_seed}", {}
            )
            shared = plan.task, plan.recipe, plan.validation, plan.select_on, *each.row.data.items()
            study = studies.setdefault(shared, _empty_study(each))
            _add_winner(study, each, each.repeat.winner)
    files = {}
    for name, studies in by_name.items():
        for number, study in enumerate(studies.values(), start=1):
            ending = ".toml" if number == 1 else f"-{number}.toml"
            files[name + ending] = tomli_w.dumps(study).encode()
    return files


def _empty_study(search: RowSearch) -> dict[str, Any]:
    """Pin the search's split: its validation rows are test rows of the other splits."""
    plan = search.plan
    data: dict[str, Any] = {"data.split_seed": search.repeat.split_seed, **search.row.data}
    if plan.task == "ranking" and plan.validation in ("random", "latest"):
        data["data.validation"] = plan.validation
    return {
        "title": f"Settings chosen on {search.place}",
        "task": plan.task,
        "recipe": plan.recipe,
        **({"select_on": plan.select_on} if plan.select_on else {}),
        "methods": [],
        "settings": [{"values": data}],
    }


def _add_winner(study: dict[str, Any], search: RowSearch, winner: Winner) -> None:
    row, settings = search.row, winner.settings | (winner.inert or {})
    study["methods"].append({"method": row.method, "label": row.title, "set": row.defined_by})
    study["settings"].append(
        {
            "rows": [row.title],
            "source": "validation",
            "chosen_on_split": search.repeat.split_seed,
            # TOML has no null.
            "values": {key: value for key, value in settings.items() if value is not None},
        }
    )
