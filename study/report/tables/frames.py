"""A study's numbers in tidy form: a line a cell and metric, and a line a row and metric."""

import pandas as pd

from study.report.scores import caveats, row_scores, swept_keys
from study.report.statistics.gains import gains, reference_of
from study.tracking.studies import StudyRecord


def runs_frame(record: StudyRecord) -> pd.DataFrame:
    columns = ["dataset", "method", "seed", "metric", "value", "validation", "best_epoch", "cell"]
    lines = [
        {
            "dataset": plan["dataset"],
            "method": scores.row["label"],
            "seed": cell["seed"],
            "metric": metric,
            "value": result["test"].get(metric),
            "validation": result["validation"].get(metric),
            "best_epoch": result["best_epoch"],
            "cell": result["key"],
            **scores.row["swept"],
            "note": caveats(plan),
        }
        for plan in record.plans
        for scores in row_scores(record, plan)
        for cell in scores.row["cells"]
        if (result := record.results.get(cell["key"]))
        for metric in plan["metrics"]
    ]
    return pd.DataFrame(lines, columns=[*columns, *swept_keys(record), "note"], dtype=object)


def table_frame(record: StudyRecord) -> pd.DataFrame:
    swept = swept_keys(record)
    lines = []
    for plan in record.plans:
        rows = row_scores(record, plan)
        found = {metric: gains(rows, metric) for metric in plan["metrics"]}
        for place, scores in enumerate(rows):
            for metric in plan["metrics"]:
                mean, paper = scores.mean(metric), scores.row["paper"].get(metric)
                lines.append(
                    {
                        "dataset": plan["dataset"],
                        "method": scores.row["label"],
                        **{key: scores.row["swept"].get(key) for key in swept},
                        "metric": metric,
                        "mean": mean,
                        "std": scores.std(metric),
                        "against": reference_of(rows).row["title"],
                        "gain": found[metric][place].relative,
                        "p": found[metric][place].p,
                        "p_holm": found[metric][place].p_holm,
                        "p_unpaired": found[metric][place].p_unpaired,
                        "paper": paper,
                        "difference": None if mean is None or paper is None else mean - paper,
                        "seeds_done": len(scores.results),
                        "seeds_planned": scores.planned,
                        "seeds_failed": len(scores.failures),
                        "capped": scores.capped,
                        "guessed": " ".join(scores.row["guesses"]),
                        "note": caveats(plan),
                    }
                )
    return pd.DataFrame(lines, dtype=object)
