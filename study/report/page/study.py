"""Works out a study's part of the page, from its record and its drawn files."""

from collections.abc import Iterator, Mapping, Sequence

from study.display.names import dataset_title
from study.report.page.pictures import encoded, picture
from study.report.page.records import (
    Contest,
    DatasetScores,
    Download,
    Entry,
    MethodName,
    Printout,
    StudyPage,
    Unfinished,
)
from study.report.scores import PlanScores, all_scores, current_scores, marked_title
from study.report.tables import formats
from study.report.tables.costs import costs_table
from study.report.tables.groups import groups_table
from study.report.tables.latex import latex
from study.report.tables.notes import mark_notes, row_notes
from study.report.tables.paper import settings_table
from study.report.tables.table import Table
from study.results.records import PlanRecord, RowRecord
from study.results.study_record import StudyRecord
from trainables.storage.files import content_key

_SCORE_FILES = ["table.tex", "paper.tex", "table.csv", "claims.csv"]
_SEARCH_FIGURES = ("history", "importance", "slices-")
_MOST_SLICES = 3
"""A tuned table has a plot of slices for every row, and these would be most of the page."""


def study_page(
    record: StudyRecord,
    printout: Printout,
    files: Mapping[str, bytes],
    not_drawn: Sequence[str] = (),
) -> StudyPage:
    """Return all that the page shows of a study, given the files that were drawn from it."""
    plans = [scores for scores in all_scores(record) if scores.rows]
    figures = sorted(name.removesuffix(".png") for name in files if name.endswith(".png"))
    of_searches = [name for name in figures if name.startswith(_SEARCH_FIGURES)]
    slices = [name for name in of_searches if name.startswith("slices-")]
    left_out = slices if len(slices) > _MOST_SLICES else []
    more = {
        "By users' activity and items' popularity": ("groups", groups_table(record)),
        "The ranges searched and the settings chosen": ("settings", settings_table(record)),
        "Time, memory, coverage, and head and tail items": ("costs", costs_table(record)),
    }
    return StudyPage(
        name=record.name,
        title=_title(record),
        source=record.plans[0].source,
        printout=printout,
        files=encoded(files, _SCORE_FILES),
        sections=[
            DatasetScores(
                methods=[_method_name(each.row) for each in scores.rows],
                mark_notes=mark_notes(scores),
                row_notes=row_notes(scores),
            )
            for scores in plans
        ],
        unfinished=[each for scores in current_scores(record) if (each := _unfinished(scores))],
        entries=[entry for scores in plans for entry in _entries(scores)],
        figures=[picture(name, files, ["pdf"]) for name in figures if name not in of_searches],
        search_figures=[picture(name, files) for name in of_searches if name not in left_out],
        slices_left_out=len(left_out),
        not_drawn=list(not_drawn),
        more_tables={
            title: download(name, table, files) for title, (name, table) in more.items() if table
        },
        commands=[plan.command for plan in record.plans],
        datasets={dataset_title(plan): plan.statistics for plan in record.plans},
    )


def download(name: str, table: Table, files: Mapping[str, bytes]) -> Download:
    """Return a table with its LaTeX and CSV: the study's own files, where it has them."""
    own = {f"{name}.tex": latex(table).encode(), f"{name}.csv": formats.table_csv(table)}
    return Download(table=table, files=encoded({**own, **files}, own))


def _title(record: StudyRecord) -> str:
    """Return the title, with what tells the study from others that share its file."""
    variants = [dict.fromkeys(_variants(plan)) for plan in record.plans]
    shared = [word for word in variants[0] if all(word in each for each in variants)]
    return record.plans[0].title + (f" ({', '.join(shared)})" if shared else "")


def _variants(plan: PlanRecord) -> Iterator[str]:
    if plan.trials:
        yield "tuned"
    if plan.source and plan.recipe == "fast":
        yield "fast recipe"
    if plan.protocol.mark:
        yield plan.protocol.mark


def _method_name(row: RowRecord) -> MethodName:
    label = row.label.partition(" [earlier ")[0]
    own = {key: value for key, value in row.defined_by.items() if key not in row.swept}
    defined_by = ", ".join(f"{key}={value}" for key, value in own.items())
    anchor = content_key([label, row.method, defined_by])[:8]
    return MethodName(label=label, method=row.method, defined_by=defined_by, anchor=anchor)


def _unfinished(scores: PlanScores) -> Unfinished | None:
    planned = sum(each.planned for each in scores.rows)
    missing = planned - sum(len(each.cells) for each in scores.rows)
    if not missing:
        return None
    errors = [f"{each.row.title}: {error}" for each in scores.rows for error in each.failures]
    return Unfinished(
        dataset=scores.title,
        planned=planned,
        missing=missing,
        errors=errors,
        command=scores.plan.command,
    )


def _entries(plan_scores: PlanScores) -> Iterator[Entry]:
    """Yield the finished rows, except those whose training pairs were changed."""
    plan, metric = plan_scores.plan, plan_scores.plan.selection_metric
    for scores in plan_scores.rows:
        row = scores.row
        if row.data or scores.mean(metric) is None:
            continue
        contest = Contest(
            dataset=dataset_title(plan),
            data_key=plan.data_key,
            task=plan.task,
            protocol=plan.protocol,
            validation=plan.validation if plan.protocol.scored_part == "validation" else None,
            splits=tuple(sorted({repeat.split_seed for repeat in row.cells})),
            metric=metric,
        )
        repeats = [f"{repeat.seed} {repeat.split_seed}" for repeat in row.cells]
        yield Entry(
            contest=contest,
            study=scores.study.name,
            title=marked_title(row),
            method=_method_name(row),
            swept=bool(row.swept),
            uses_order=row.uses_order,
            cells=frozenset(cell.key for cell in scores.cells),
            scores=dict(zip(repeats, scores.values(metric), strict=True)),
        )
