"""A study's table as plain text in rows and columns, for every format to render."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from study.names import dataset_title, metric_title
from study.report.scores import RowScores, caveats, row_scores, swept_keys
from study.tracking.studies import StudyRecord

GAP, CAPPED, GUESSED = "—", "†", "‡"
_PROTOCOLS = {
    "validation": "Test scores, with the epoch chosen on validation data.",
    "validation-only": "Scores on validation data, at the best epoch. No test data was scored.",
    "paper": "Paper protocol: the epoch was chosen on test data, so these scores are optimistic.",
}


@dataclass(frozen=True)
class Block:
    """One dataset."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


@dataclass(frozen=True)
class Table:
    title: str
    blocks: list[Block]


def build_table(record: StudyRecord) -> Table:
    first = record.plans[0]
    title = first["title"] + (f", after {first['source']}" if first["source"] else "")
    return Table(
        title, [_block(plan, row_scores(record, plan)) for plan in record.plans if plan["rows"]]
    )


def _block(plan: dict[str, Any], rows: list[RowScores]) -> Block:
    swept = list(dict.fromkeys(key for scores in rows for key in scores.row["swept"]))
    with_paper = [m for m in plan["metrics"] if any(m in scores.row["paper"] for scores in rows)]
    header = ["Method", *swept]
    for metric in plan["metrics"]:
        header += [metric_title(metric), *(["Paper", "Diff."] if metric in with_paper else [])]
    lines = []
    for scores in rows:
        guessed = plan["has_settings"] and scores.row["guesses"]
        marks = (CAPPED if scores.capped else "") + (GUESSED if guessed else "")
        line = [f"{scores.row['label']} {marks}".strip()]
        line += [str(scores.row["swept"].get(key, "")) for key in swept]
        for metric in plan["metrics"]:
            line += [
                _score(scores, metric),
                *(_paper(scores, metric) if metric in with_paper else []),
            ]
        lines.append([*line, _seeds(scores)])
    return Block(dataset_title(plan), [*header, "Seeds"], lines, _notes(plan, rows))


def _score(scores: RowScores, metric: str) -> str:
    mean, std = scores.mean(metric), scores.std(metric)
    return GAP if mean is None else f"{mean:.4f}" + ("" if std is None else f" ± {std:.4f}")


def _paper(scores: RowScores, metric: str) -> list[str]:
    mean, paper = scores.mean(metric), scores.row["paper"].get(metric)
    if paper is None:
        return ["", ""]
    return [f"{paper:.4f}", GAP if mean is None else f"{mean - paper:+z.4f}"]


def _seeds(scores: RowScores) -> str:
    if scores.complete:
        return str(scores.planned)
    failed = f", {len(scores.failures)} failed" if scores.failures else ""
    return f"{len(scores.results)} of {scores.planned}{failed}"


def _notes(plan: dict[str, Any], rows: list[RowScores]) -> list[str]:
    spread = " Mean ± standard deviation over seeds." if rows[0].planned > 1 else ""
    notes = [_PROTOCOLS[plan["protocol"]] + spread]
    if plan["task"] == "labelled":
        dropped = ", ".join(map(str, plan["dropped_users"]))
        notes.append("F1's threshold is chosen with the epoch; F1 at 0.5 is the papers' rule.")
        notes.append(f"Users dropped for having no training positive, by split: {dropped}.")
    if plan["synthetic"]:
        notes.append("The data is synthetic: these scores say nothing about real users.")
    if any(scores.row["paper"] for scores in rows):
        notes.append("Paper: the figure that the paper prints. Diff.: ours less the paper's.")
    if plan["set"]:
        values = ", ".join(f"{key}={value}" for key, value in plan["set"].items())
        notes.append(f"Set by hand, in the rows that it does not define: {values}.")
    if not all(scores.complete for scores in rows):
        notes.append(f"{GAP} No mean is given until every seed has finished.")
    if any(scores.capped for scores in rows):
        notes.append(f"{CAPPED} Met the epoch cap while still improving; raise train.epochs.")
    if plan["trials"]:
        notes.append(f"Tuned: each row had a budget of {plan['trials']} trials a split.")
    elif not plan["has_settings"]:
        notes.append("This dataset has no stored settings, so they are guesses; see --tune.")
    labels_by_note: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for scores in rows:
        about = [("", note) for note in scores.row["notes"]]
        about += [("", f"Failed with {failure}") for failure in scores.failures]
        winners = [cell["winner"] for cell in scores.row["cells"] if "winner" in cell]
        if edges := dict.fromkeys(key for winner in winners for key in winner["edges"]):
            about.append(("", f"A winner lies at the edge of the range of {', '.join(edges)}."))
        if any(cell["key"] is None for cell in scores.row["cells"]):
            about.append(
                ("", "Its search is unfinished, or none of its trials completed; see trials.csv.")
            )
        if plan["has_settings"] and scores.row["guesses"]:
            about.append((f"{GUESSED} ", f"Guessed {', '.join(scores.row['guesses'])}."))
        for note in about:
            labels_by_note[note][scores.row["label"]] = None
    return notes + [
        f"{mark}{', '.join(labels)}: {note}" for (mark, note), labels in labels_by_note.items()
    ]


def table_frame(record: StudyRecord) -> pd.DataFrame:
    swept = swept_keys(record)
    lines = []
    for plan in record.plans:
        for scores in row_scores(record, plan):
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
