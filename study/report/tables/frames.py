"""A study's numbers in tidy form: a line a cell and metric, and a line a row and metric."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from study.report.scores import PlanScores, all_scores, recipe_columns
from study.report.statistics.gains import gains, reference_of
from study.results.study_record import StudyRecord

_RUN_COLUMNS = ["dataset", "method", "seed", "metric", "value", "validation", "best_epoch", "cell"]


def runs_frame(record: StudyRecord) -> pd.DataFrame:
    """Return the lines of `runs.csv`: one for each finished repeat and metric."""
    plans = all_scores(record)
    lines = [line for scores in plans for line in _run_lines(scores)]
    columns = [*_RUN_COLUMNS, *_swept_keys(plans), *_recipe_keys(plans), "uses_order", "note"]
    return pd.DataFrame(lines, columns=columns, dtype=object)


def table_frame(record: StudyRecord) -> pd.DataFrame:
    """Return the lines of `table.csv`: one for each row and metric."""
    plans = all_scores(record)
    swept = _swept_keys(plans)
    lines = [line for scores in plans if scores.rows for line in _table_lines(scores, swept)]
    return pd.DataFrame(lines, dtype=object)


def _swept_keys(plans: Sequence[PlanScores]) -> list[str]:
    rows = [row for scores in plans for row in scores.plan.rows]
    return list(dict.fromkeys(key for row in rows for key in row.swept))


def _recipe_keys(plans: Sequence[PlanScores]) -> list[str]:
    return list(dict.fromkeys(key for scores in plans for key in recipe_columns(scores.plan)))


def _run_lines(plan_scores: PlanScores) -> Iterator[dict[str, Any]]:
    plan = plan_scores.plan
    for scores in plan_scores.rows:
        row = scores.row
        for repeat in row.cells:
            cell = scores.study.cells.get(repeat.key or "")
            if cell is None:
                continue
            for metric in plan.metrics:
                yield {
                    "dataset": plan.dataset,
                    "method": row.label,
                    "seed": repeat.seed,
                    "metric": metric,
                    "value": scores.score(cell, "test", metric),
                    "validation": scores.score(cell, "validation", metric),
                    "best_epoch": cell.best_epoch,
                    "cell": cell.key,
                    **row.swept,
                    **recipe_columns(plan),
                    "uses_order": row.uses_order,
                    "note": plan_scores.note,
                }


def _table_lines(plan_scores: PlanScores, swept: Sequence[str]) -> Iterator[dict[str, Any]]:
    plan, rows = plan_scores.plan, plan_scores.rows
    gains_by_metric = {metric: gains(rows, metric) for metric in plan.metrics}
    for place, scores in enumerate(rows):
        for metric in plan.metrics:
            gain = gains_by_metric[metric][place]
            mean, paper = scores.mean(metric), scores.row.paper.get(metric)
            users_low, users_high = scores.user_interval(metric) or (None, None)
            yield {
                "dataset": plan.dataset,
                "method": scores.row.label,
                **{key: scores.row.swept.get(key) for key in swept},
                "metric": metric,
                "mean": mean,
                "std": scores.std(metric),
                "against": reference_of(rows).row.title,
                "gain": gain.relative,
                "p": gain.p,
                "p_holm": gain.p_holm,
                "p_unpaired": gain.p_unpaired,
                "p_users": gain.p_users,
                "p_users_holm": gain.p_users_holm,
                "users_low": users_low,
                "users_high": users_high,
                "paper": paper,
                "difference": None if mean is None or paper is None else mean - paper,
                "seeds_done": len(scores.cells),
                "seeds_planned": scores.planned,
                "seeds_failed": len(scores.failures),
                "capped": scores.capped,
                "guessed": " ".join(scores.row.guesses),
                **recipe_columns(plan),
                "uses_order": scores.row.uses_order,
                "note": plan_scores.note,
            }
