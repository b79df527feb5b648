"""A study's table as plain text in rows and columns, for every format to render."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from study.display.names import dataset_title, metric_title
from study.report.scores import RowScores, row_scores
from study.report.statistics.gains import Gain, gains, reference_of
from study.report.statistics.inference import LEVEL
from study.tracking.studies import StudyRecord

GAP, CAPPED, GUESSED = "—", "†", "‡"
PAIRED, UNPAIRED = "*", "°"

Emphasis = Literal["best", "second"]
_SPLITS = {
    "time": "Split by one global time. Users and items that are new in a period are not scored.",
    "last": "Each user's last item is the test. Items that nobody had before are not scored.",
}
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
    emphasis: dict[tuple[int, int], Emphasis] = field(default_factory=dict)
    """By row and column."""
    headings: dict[int, str] = field(default_factory=dict)
    """By the row that each stands above."""
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    title: str
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)


def study_title(record: StudyRecord) -> str:
    first = record.plans[0]
    return first["title"] + (f", after {first['source']}" if first["source"] else "")


def build_table(record: StudyRecord) -> Table:
    blocks = [_block(plan, row_scores(record, plan)) for plan in record.plans if plan["rows"]]
    command = record.plans[0]["command_for_others"].replace("DATASET", ",".join(record.not_run))
    notes = [f"Not run on {', '.join(record.not_run)}. To fill: {command}"]
    return Table(study_title(record), blocks, notes if record.not_run else [])


def _block(plan: dict[str, Any], rows: list[RowScores]) -> Block:
    swept = dict.fromkeys(key for scores in rows for key in scores.row["swept"])
    columns = [("Method", [_label(scores) for scores in rows])]
    columns += [(key, [str(scores.row["swept"].get(key, "")) for scores in rows]) for key in swept]
    emphasis: dict[tuple[int, int], Emphasis] = {}
    for metric in plan["metrics"]:
        emphasis |= {(row, len(columns)): kind for row, kind in _leaders(rows, metric).items()}
        columns.append((metric_title(metric), [_score(scores, metric) for scores in rows]))
        if len(rows) > 1:
            columns.append(("Gain", [_gain(gain, plan) for gain in gains(rows, metric)]))
        if any(metric in scores.row["paper"] for scores in rows):
            printed, differences = zip(*(_paper(scores, metric) for scores in rows), strict=True)
            columns += [("Paper", list(printed)), ("Diff.", list(differences))]
    columns.append(("Seeds", [_seeds(scores) for scores in rows]))
    header, cells = zip(*columns, strict=True)
    lines = [list(line) for line in zip(*cells, strict=True)]
    return Block(
        dataset_title(plan), list(header), lines, _notes(plan, rows), emphasis, _headings(rows)
    )


def _label(scores: RowScores) -> str:
    guessed = scores.plan["has_settings"] and scores.row["guesses"]
    marks = (CAPPED if scores.capped else "") + (GUESSED if guessed else "")
    return f"{scores.row['label']} {marks}".strip()


def _headings(rows: list[RowScores]) -> dict[int, str]:
    headings: dict[int, str] = {}
    for place, scores in enumerate(rows):
        if scores.row["group"] and scores.row["group"] not in list(headings.values())[-1:]:
            headings[place] = scores.row["group"]
    return headings


def _leaders(rows: list[RowScores], metric: str) -> dict[int, Emphasis]:
    """Among the finished rows, by the digits shown, so that rows that read alike look alike."""
    means = {
        n: round(mean, 4) for n, each in enumerate(rows) if (mean := each.mean(metric)) is not None
    }
    kinds: list[Emphasis] = ["best", "second"]
    leading = dict(
        zip(sorted(set(means.values()), reverse=True), kinds[: len(means) - 1], strict=False)
    )
    return {place: leading[mean] for place, mean in means.items() if mean in leading}


def _gain(gain: Gain, plan: dict[str, Any]) -> str:
    tests = [(PAIRED, gain.p_holm, LEVEL), (UNPAIRED, gain.p_unpaired, plan["unpaired_level"])]
    marks = "".join(mark for mark, p, level in tests if p is not None and p < level)
    return "" if gain.relative is None else f"{gain.relative:+z.1%}{marks}"


def _gain_notes(plan: dict[str, Any], rows: list[RowScores]) -> list[str]:
    seeds = rows[0].planned
    best = "Best" if all(scores.complete for scores in rows) else "Best finished row"
    gain = (
        f"{best} in bold, second underlined. Gain: relative to {reference_of(rows).row['title']}."
    )
    if seeds == 1:
        return [f"{gain} One seed allows no test."]
    notes = [
        gain,
        f"{PAIRED} p < {LEVEL} by a two-sided t-test, paired by repeat over {seeds} seeds, "
        "with Holm's correction over the column.",
    ]
    if level := plan["unpaired_level"]:
        notes.append(f"{UNPAIRED} p < {level} by an unpaired t-test, with no correction.")
    return notes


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
        return "1 run" if scores.one_run and scores.planned > 1 else str(scores.planned)
    failed = f", {len(scores.failures)} failed" if scores.failures else ""
    return f"{len(scores.results)} of {scores.planned}{failed}"


def _notes(plan: dict[str, Any], rows: list[RowScores]) -> list[str]:
    spread = " Mean ± standard deviation over seeds." if rows[0].planned > 1 else ""
    notes = [_PROTOCOLS[plan["protocol"]] + spread]
    notes += _gain_notes(plan, rows) if len(rows) > 1 else []
    if plan["task"] == "labelled":
        dropped = ", ".join(map(str, plan["dropped_users"]))
        notes.append("F1's threshold is chosen with the epoch; F1 at 0.5 is the papers' rule.")
        notes.append(f"Users dropped for having no training positive, by split: {dropped}.")
    notes += [_SPLITS[plan["split"]]] if plan["split"] in _SPLITS else []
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
