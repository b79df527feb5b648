"""Runs studies: plan, search, train what is missing, mirror, report."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from study.datasets import dataset_names, load_dataset
from study.datasets.dataset import Dataset
from study.display.console import messages, print_table
from study.execution.executor import Executor
from study.execution.queue import CellQueue
from study.planning.options import Resources
from study.planning.plan import Plan, Planner, Request
from study.planning.plan_record import plan_record
from study.planning.rows import check_options
from study.results.folder import Results
from study.search.search import Search, trials_left
from trainables.cell import Cell
from trainables.data import Split
from trainables.errors import InputError


def plan_all(
    requests: Sequence[Request], results: Results, loaded: Sequence[Dataset] = ()
) -> list[Plan]:
    """Everything that can be wrong with a command is found here, before anything is written."""
    rows = [row for request in requests for row in request.rows]
    skipped = check_options(rows, requests[0].options, requests[0].space)
    planners = {dataset.name: Planner(dataset, results.root) for dataset in loaded}
    plans = []
    for request in requests:
        names = []
        for reference in _dataset_references(request):
            if reference not in planners:
                planners[reference] = Planner(load_dataset(reference), results.root)
            names.append(planners[reference].dataset.name)
            plans.append(planners[reference].plan(request))
        if len(set(names)) < len(names):
            raise InputError(f"two of the datasets have the same name: {', '.join(names)}")
    known = {
        name.lower() for name in (*dataset_names(), *(p.dataset.name for p in planners.values()))
    }
    for block in (block for request in requests for block in request.study.settings):
        if block.datasets and known.isdisjoint(map(str.lower, block.datasets)):
            skipped.append(f"the settings for {', '.join(block.datasets)} fit no known dataset")
    for dataset in (planner.dataset for planner in planners.values()):
        if dropped := [f"{count:,} {why}" for why, count in dataset.dropped.items() if count]:
            skipped.append(f"{dataset.name}: dropped {', '.join(dropped)}")
    for message in skipped:
        messages.print(message)
    return plans


def _dataset_references(request: Request) -> list[str]:
    references = []
    for reference in request.options.datasets:
        if reference.lower() == "paper" and not request.study.paper_datasets:
            raise InputError(f"--datasets paper: {request.name} names no paper's datasets")
        references += request.study.paper_datasets if reference.lower() == "paper" else [reference]
    return list(dict.fromkeys(references))


def _cells(plans: Sequence[Plan]) -> list[tuple[Cell, Split]]:
    """Each cell once, under the first name that it has."""
    distinct: dict[str, tuple[Cell, Split]] = {}
    for repeat in (repeat for plan in plans for repeat in plan.wanted()):
        if repeat.cell:
            distinct.setdefault(repeat.cell.key, (repeat.cell, repeat.split))
    return list(distinct.values())


def _searches(plans: Sequence[Plan]) -> list[Search]:
    searches = [repeat.search for plan in plans for repeat in plan.wanted() if repeat.search]
    return list({search.key: search for search in searches}.values())


def dry_run(plans: Sequence[Plan], results: Results) -> None:
    lines = []
    for search in _searches(plans):
        left = trials_left(search.summary(results.root), plans[0].request.options.trials)
        names = [search.display["dataset"], f"search {search.display['label']}", str(search.seed)]
        lines.append([*names, search.key, f"{left} trials to do" if left else "done"])
    for cell, _ in _cells(plans):
        state = "done" if cell.folder(results.root).finished else "to do"
        lines.append([cell.dataset, cell.label, str(cell.seed), cell.key, state])
    print_table(["Dataset", "Method", "Seed", "Key", "State"], lines)
    done = sum(line[-1] == "done" for line in lines)
    messages.print(f"{len(lines) - done} to do, {done} done")


def train(
    plans: Sequence[Plan], results: Results, resources: Resources, notice: Callable[[Path], None]
) -> int:
    """Returns the number of cells that did not finish. `notice` hears of each path that changes."""
    root = results.root
    plugins = {source for plan in plans for row in plan.rows for source in row.row.method.plugins}
    with Executor(resources, root, plugins) as executor:
        if searches := _searches(plans):
            from study.search.queue import SearchQueue

            queue = SearchQueue(searches, plans[0].request.options.trials, root, notice)
            messages.print(f"{queue.total} trials to run, in {len(searches)} searches")
            executor.run(queue)
            plans = [plan.with_winners() for plan in plans]
        cells = _cells(plans)
        todo = [(cell, split) for cell, split in cells if not cell.folder(root).finished]
        messages.print(f"{len(todo)} cells to train, {len(cells) - len(todo)} done")
        if todo:
            executor.start()
        for plan in plans:
            results.write_plan(plan_record(plan))
        executor.run(CellQueue(todo, root, notice))
    without_winner = sum(repeat.cell is None for plan in plans for repeat in plan.wanted())
    return without_winner + sum(not cell.folder(root).finished for cell, _ in todo)


def run(
    plans: Sequence[Plan], results: Results, resources: Resources, tracking_uri: str | None = None
) -> int:
    """`train`, mirrored into MLflow and reported."""
    if resources.inline and find_spec("mlflow") is None:
        messages.print("MLflow is not installed, so there will be no tables; `import` this folder")
        with results.locked():
            return train(plans, results, resources, lambda path: None)
    from study.report import report
    from study.tracking.mirror import LiveMirror, opened

    with opened(results, tracking_uri) as store:
        with LiveMirror(store) as mirror:
            failed = train(plans, results, resources, mirror.notice)
        report(store, dict.fromkeys(plan.request.folder_name for plan in plans))
    return failed


def redraw(results: Results, tracking_uri: str | None = None, against: str | None = None) -> None:
    from study.report import report
    from study.tracking.mirror import mirror_all, opened

    with opened(results, tracking_uri) as store:
        mirror_all(store)
        if not store.runs["study"]:
            raise InputError(f"{results.root} holds no study; run one first")
        report(store, sorted(store.runs["study"]), against)


def merge(source: Results, target: Results, tracking_uri: str | None = None) -> int:
    """Returns the number of cells that were refused."""
    from study.commands.importing import check_source, import_cells
    from study.tracking.mirror import mirror_all, opened

    cells, faults = check_source(source)
    for fault in faults:
        messages.print(f"not imported: {fault}")
    with opened(target, tracking_uri) as store:
        import_cells(cells, source, target)
        mirror_all(store)
    return len(faults)
