"""From a plan to its stored record: all that a report needs besides the cells' results."""

from pathlib import Path

from search_spaces.schema.settings import has_settings
from search_spaces.schema.study import relative_method
from study.datasets.splits import dropped_users, scored
from study.display.names import find_row
from study.planning.own_metrics import column_name, own_metric_records
from study.planning.plan import Plan
from study.planning.repeats import PlannedRow, Repeat
from study.planning.rows import Row
from study.results.dataset_identity import sample_of
from study.results.folder import Results
from study.results.records import PlanRecord, RepeatRecord, RowRecord, Scored, Winner
from trainables.metrics import DEFAULT_COLUMNS, SELECTION_METRICS, match_selection_metric


def plan_record(plan: Plan, results: Path) -> PlanRecord:
    """Describe the plan. Plug-ins are named relative to the study's folder in `results`."""
    request, dataset = plan.request, plan.dataset
    study, options = request.study.with_own_metrics(column_name), request.options
    folder = results / request.folder_name
    command = f"python -m study.run {request.command}"
    titles = [row.title for row in request.rows]
    references = [find_row(name, titles) for name in (options.against, study.against) if name]
    loaders = {repeat.split_seed: repeat.load_split for row in plan.rows for repeat in row.repeats}
    counts, dropped = [], []
    for load_split in loaders.values():
        coverage = scored(dataset, load_split(), options.protocol.scored_part)
        counts.append(Scored(**coverage._asdict()))
        if plan.task == "labelled":
            dropped.append(dropped_users(dataset, load_split()))
    select_on = match_selection_metric(study.select_on, plan.task)
    return PlanRecord(
        study=request.folder_name,
        title=study.title or request.name,
        source=study.source,
        command=f"{command} {options.flags(dataset.location or dataset.name)}",
        dataset=dataset.name,
        synthetic=dataset.synthetic,
        statistics=dataset.statistics(),
        data_key=dataset.key,
        data_sample=sample_of(dataset),
        split=dataset.split,
        validation=plan.validation,
        recipe=request.recipe,
        has_settings=has_settings(dataset.name),
        protocol=options.protocol,
        set=dict(options.settings),
        trials=options.trials,
        task=plan.task,
        metrics=study.metrics or DEFAULT_COLUMNS[plan.task],
        own_metrics=own_metric_records(request.study.metrics_named(), folder, Results(results).id),
        select_on=None if select_on == SELECTION_METRICS[plan.task] else select_on,
        tuned_from=study.tuned_from,
        dropped_users=dropped,
        scored=counts,
        figures=study.figure,
        claims=study.claim,
        against=next(filter(None, references), None),
        ours=[title for name in study.ours if (title := find_row(name, titles))],
        unpaired_level=study.unpaired_level,
        paper_datasets=study.paper_datasets,
        command_for_others=f"{command} {options.flags('DATASET')}",
        rows=[_row_record(plan, row, folder) for row in plan.rows],
    )


def _row_record(plan: Plan, planned: PlannedRow, folder: Path) -> RowRecord:
    row, repeats = planned.row, planned.repeats
    searched = repeats[0].search.ranges if repeats[0].search else {}
    guesses = dict.fromkeys(key for each in repeats for key in each.configured.guesses)
    printed = _papers_figures(plan, planned)
    return RowRecord(
        label=row.label,
        title=row.title,
        group=row.group,
        added=row.added,
        method=relative_method(row.definition.reference, folder),
        defined_by=dict(row.definition.overrides),
        swept=dict(row.swept),
        data=planned.data.disturbance(),
        uses_order=repeats[0].uses_order,
        paper=printed,
        paper_on_test=bool(printed and find_row(row.title, plan.request.study.chosen_on_test)),
        guesses=[key for key in guesses if key not in searched],
        notes=list(dict.fromkeys(note for each in repeats for note in each.configured.notes)),
        cells=[_repeat_record(row, repeat) for repeat in repeats],
    )


def _papers_figures(plan: Plan, planned: PlannedRow) -> dict[str, float]:
    """They stand only beside test scores of the paper's own task and dataset."""
    study, protocol = plan.request.study, plan.request.options.protocol
    if protocol.scored_part != "test" or study.task not in (None, plan.task):
        return {}
    if planned.data.disturbance() or planned.repeats[0].uses_order:
        return {}
    return study.printed_figures(plan.dataset.name, planned.row.title)


def _repeat_record(row: Row, repeat: Repeat) -> RepeatRecord:
    cell, search, best = repeat.cell, repeat.search, repeat.winner
    key = cell.key if cell else None
    record = RepeatRecord(seed=repeat.seed, split_seed=repeat.split_seed, key=key)
    if search is None:
        return record
    if cell is None or best is None:
        return record.replace(search=search.key)
    settings = row.open_part(cell.method.effective_settings() | best.values)
    every = row.open_part(cell.method.settings())
    winner = Winner(
        trial=best.number,
        settings=settings,
        inert={key: value for key, value in every.items() if key not in settings},
        edges=[key for key, value in best.values.items() if search.ranges[key].at_edge(value)],
    )
    return record.replace(search=search.key, winner=winner)
