"""The marks in a table, and the notes under a table or in a figure's caption."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from study.report.scores import ORDER, PlanScores, RowScores, recipe_columns
from study.report.statistics.gains import reference_of
from study.report.statistics.inference import LEVEL
from study.report.tables.table import SECOND_PLACE
from study.results.records import PlanRecord, RowRecord
from trainables.metrics import is_of_lists

GAP, CAPPED, GUESSED = "—", "†", "‡"
PAIRED, UNPAIRED, BY_USERS, ON_TEST = "*", "°", "§", "¶"

OVER_USERS = "A test over users says nothing of the noise of training."
ORDER_NOTE = f"{ORDER} Uses the order in which users chose their items, which unmarked rows do not."
GROUP_NOTES = {
    "users": "The groups have about equally many users.",
    "items": (
        "The groups have about equally many training pairs. Every item is ranked, and only those "
        "of the group count."
    ),
}

_SPLITS = {
    "time": "Split by one global time. Users and items that are new in a period are not scored.",
    "last": "Each user's last item is the test. Items that nobody had before are not scored.",
    "latest": "Each user's latest items are the test.",
}
_VALIDATION = {
    "random": "Validation: random pairs.",
    "latest": "Validation: the latest pairs.",
    "fixed": "Validation: as the dataset's own split has it.",
}
_SPREAD = "Mean ± standard deviation over seeds."


class Note(NamedTuple):
    """One remark, as a table words it and, more briefly, as a figure does. Either may be empty."""

    table: str
    figure: str = ""


def table_notes(scores: PlanScores) -> list[str]:
    """Return the notes under one section of a table."""
    return [note.table for note in _notes(scores) if note.table]


def order_notes(rows: Iterable[RowRecord]) -> list[str]:
    """Return the note on the mark for using order, if any of the rows has that mark."""
    return [ORDER_NOTE] if any(row.uses_order for row in rows) else []


def row_notes(scores: PlanScores) -> list[str]:
    """Return those of a section's notes that are about single rows."""
    return [*order_notes(scores.plan.rows), *_about_rows(scores.rows)]


def mark_notes(scores: PlanScores) -> list[str]:
    """Return those of a section's notes that only explain its tests and its printed figures."""
    tests = _about_tests(scores.plan, scores.rows, "the column") if len(scores.rows) > 1 else []
    return [*tests, *_about_printed_figures(scores.rows)]


def figure_note(plans: Sequence[PlanScores]) -> str:
    """Return what a figure's caption says of its scores."""
    notes = {each.title: [note.figure for note in _notes(each)] for each in plans if each.rows}
    return " ".join(_merged(notes))


def paper_notes(plans: Sequence[PlanScores], ours: str) -> list[str]:
    """Return the notes under the table that sets the datasets side by side."""
    notes = {}
    for scores in plans:
        plan, seeds = scores.plan, scores.rows[0].planned
        has_lower = any(plan.look(metric).lower_is_better for metric in plan.metrics)
        notes[scores.title] = [
            plan.protocol.caption,
            f"Means over {seeds} seeds." if seeds > 1 else "One seed.",
            f"Best in bold, {SECOND_PLACE}.",
            f"Improvement: the change of {ours} relative to the strongest baseline.",
            "Under ↓, lower is better." if has_lower else "",
            *_about_tests(plan, scores.rows, "the baselines"),
            *recipe_notes(plan),
            *(note.table for note in _about_the_setup(scores)),
        ]
    return _merged(notes)


def _merged(notes_by_dataset: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each note once. What holds for only some of the datasets names them."""
    datasets_by_note: dict[str, list[str]] = defaultdict(list)
    for dataset, notes in notes_by_dataset.items():
        for note in filter(None, dict.fromkeys(notes)):
            datasets_by_note[note].append(dataset)
    return [
        note if len(datasets) == len(notes_by_dataset) else f"{', '.join(datasets)}: {note}"
        for note, datasets in datasets_by_note.items()
    ]


def recipe_notes(plan: PlanRecord) -> list[str]:
    """Return the note on the recipe and the kind of validation, if the plan records them."""
    sentences = []
    if "recipe" in recipe_columns(plan):
        sentences.append(f"Recipe: {plan.recipe}.")
    if plan.validation and plan.protocol.chooses_on == "validation":
        sentences.append(_VALIDATION[plan.validation])
    return [" ".join(sentences)] if sentences else []


def _notes(scores: PlanScores) -> Iterator[Note]:
    plan, rows = scores.plan, scores.rows
    if scores.earlier:
        yield Note(f"From an earlier command: {plan.command}")
    yield Note("", plan.protocol.caption if plan.protocol.mark else "")
    if rows[0].planned > 1:
        yield Note(f"{plan.protocol.caption} {_SPREAD}", _SPREAD)
    else:
        yield Note(plan.protocol.caption, "One seed.")
    yield from (Note(text, text) for text in recipe_notes(plan))
    if len(rows) > 1:
        yield from map(Note, _about_gains(plan, rows))
    if any(each.seedless and each.user_interval(m) for each in rows for m in plan.metrics):
        yield Note(f"(±) The {1 - LEVEL:.0%} interval over users, for a row that has no seed.")
    yield from map(Note, _about_printed_figures(rows))
    yield from _about_the_setup(scores)


def _about_the_setup(scores: PlanScores) -> Iterator[Note]:
    plan, rows = scores.plan, scores.rows
    yield from map(Note, _about_data(plan))
    yield from _about_training(plan, rows)
    yield from (Note(text, text) for text in order_notes(plan.rows))
    yield from map(Note, _about_rows(rows))


def _about_gains(plan: PlanRecord, rows: Sequence[RowScores]) -> Iterator[str]:
    seeds, reference = rows[0].planned, reference_of(rows).row.title
    best = "Best" if all(scores.complete for scores in rows) else "Best finished row"
    gain = f"{best} in bold, {SECOND_PLACE}. Gain: relative to {reference}."
    yield gain if seeds > 1 else f"{gain} One seed allows no test over seeds."
    yield from _about_tests(plan, rows, "the column")
    if plan.unpaired_level and seeds > 1:
        yield f"{UNPAIRED} p < {plan.unpaired_level} by an unpaired t-test, with no correction."


def _about_tests(plan: PlanRecord, rows: Sequence[RowScores], family: str) -> Iterator[str]:
    test, corrected = f"p < {LEVEL} by a two-sided t-test", f"with Holm's correction over {family}."
    if (seeds := rows[0].planned) > 1:
        yield f"{PAIRED} {test}, paired by repeat over {seeds} seeds, {corrected}"
    if any(each.per_user(metric) is not None for each in rows for metric in plan.metrics):
        yield f"{BY_USERS} {test}, paired by user, {corrected} {OVER_USERS}"


def _about_printed_figures(rows: Sequence[RowScores]) -> Iterator[str]:
    if any(scores.row.paper for scores in rows):
        yield "Paper: the figure that the paper prints. Diff.: ours minus the paper's."
    if any(scores.row.paper_on_test for scores in rows):
        yield f"{ON_TEST} That paper chose its epoch or its settings on test data."


def _about_data(plan: PlanRecord) -> Iterator[str]:
    if splits := plan.scored:
        users = f"{_span(s.users for s in splits)} of {_span(s.of_users for s in splits)} users"
        pairs = f"{_span(s.pairs for s in splits)} of {_span(s.of_pairs for s in splits)}"
        yield f"Scored {users}, on {pairs} {plan.protocol.scored_part} pairs."
    if plan.task == "labelled":
        dropped = ", ".join(map(str, plan.dropped_users))
        yield "F1's threshold is chosen with the epoch; F1 at 0.5 is the papers' rule."
        yield f"Users dropped for having no training positive, by split: {dropped}."
    if plan.split in _SPLITS:
        yield _SPLITS[plan.split]
    if plan.synthetic:
        yield "The data is synthetic: these scores say nothing about real users."


def _span(counts: Iterable[int]) -> str:
    """Return one count, or the range of the splits' counts if they differ."""
    distinct = sorted(set(counts))
    return f"{distinct[0]:,}" if len(distinct) == 1 else f"{distinct[0]:,} to {distinct[-1]:,}"


def _about_training(plan: PlanRecord, rows: Sequence[RowScores]) -> Iterator[Note]:
    if plan.select_on:
        text = f"Epochs and trials were chosen by {plan.look(plan.select_on).title}."
        yield Note(text, text)
    if "seconds" in plan.metrics:
        yield Note("Seconds cover choosing the epoch, retraining and scoring, but no search.")
    if any(scores.row.data for scores in rows):
        text = (
            "Training pairs were dropped (data.fraction) or false ones added (data.noise); "
            "the held-out pairs are unchanged."
        )
        yield Note(text, text)
    if plan.set:
        values = ", ".join(f"{key}={value}" for key, value in plan.set.items())
        yield Note(
            f"Set by hand, in the rows that it does not define: {values}.", f"Set: {values}."
        )
    if not all(scores.complete for scores in rows):
        yield Note(
            f"{GAP} No mean is given until every seed has finished.",
            "Unfinished rows are left out.",
        )
    if any(_lacking(scores) for scores in rows):
        yield Note("", "Some rows lack some metrics.")
    if any(scores.capped for scores in rows):
        yield Note(f"{CAPPED} Met the epoch cap while still improving; raise train.epochs.")
    if plan.trials:
        yield Note(
            f"Tuned: each row had a budget of {plan.trials} trials a split.",
            f"Tuned with {plan.trials} trials.",
        )
    elif plan.tuned_from:
        text = f"The rows start from the settings tuned in {plan.tuned_from}."
        yield Note(text, text)
    elif not (plan.has_settings or plan.minutes):
        yield Note("This dataset has no stored settings, so they are guesses; see --tune.")


def _lacking(scores: RowScores) -> list[str]:
    """Return the table's metrics that some finished cell of the row cannot give."""
    return [each for each in scores.plan.metrics if len(scores.values(each)) < len(scores.cells)]


def _about_rows(rows: Sequence[RowScores]) -> Iterator[str]:
    """Yield each remark on single rows once, after the labels of the rows that share it."""
    labels_by_note: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for scores in rows:
        for note in _about_row(scores):
            labels_by_note[note][scores.row.label] = None
    for (mark, text), labels in labels_by_note.items():
        yield f"{mark} {', '.join(labels)}: {text}".lstrip()


def _about_row(scores: RowScores) -> Iterator[tuple[str, str]]:
    """Yield each remark on a row, after the mark that the table shows for it, if any."""
    row = scores.row
    yield from (("", note) for note in row.notes)
    yield from (("", f"Failed with {failure}") for failure in scores.failures)
    winners = [repeat.winner for repeat in row.cells if repeat.winner]
    if edges := dict.fromkeys(key for winner in winners for key in winner.edges):
        yield "", f"A winner lies at the edge of the range of {', '.join(edges)}."
    if any(repeat.key is None for repeat in row.cells):
        yield "", "Its search is unfinished, or none of its trials completed; see trials.csv."
    titles_by_cause = defaultdict(list)
    for metric in _lacking(scores):
        stored = "lists" if is_of_lists(metric) else "ranks"
        cause = scores.measures.faults.get(metric, f"a cell has no stored {stored}")
        titles_by_cause[cause].append(scores.plan.look(metric).title)
    for cause, titles in titles_by_cause.items():
        yield GAP, f"No {', '.join(titles)}, since {cause}."
    negatives = [cell.settings.get("loss.negatives", 1) for cell in scores.cells]
    if negatives and max(negatives) > 1 and "loss.negatives" not in row.swept:
        yield "", f"Trained with {_span(negatives)} sampled negatives for each pair."
    devices = sorted({cell.hardware.device for cell in scores.cells})
    if len(devices) > 1:
        yield "", f"Its seeds were trained on different devices: {', '.join(devices)}."
    if scores.plan.has_settings and row.guesses:
        yield GUESSED, f"Guessed {', '.join(row.guesses)}."
