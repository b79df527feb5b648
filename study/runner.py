"""Runs studies: plan, train what is missing, mirror, report."""

from collections.abc import Sequence

from study.console import messages, print_table
from study.datasets import load_dataset
from study.execution.executor import Executor
from study.execution.queue import CellQueue
from study.options import Resources
from study.plan import Plan, Planner, Repeat, Request
from study.results import Results
from study.rows import check_options
from trainables.errors import InputError


def plan_all(requests: Sequence[Request]) -> list[Plan]:
    """Everything that can be wrong with a command is found here, before anything is written."""
    options = requests[0].options
    for message in check_options([row for each in requests for row in each.rows], options):
        messages.print(message)
    planners: dict[str, Planner] = {}
    plans = []
    for request in requests:
        names = []
        for reference in _dataset_references(request):
            if reference not in planners:
                planners[reference] = Planner(load_dataset(reference))
            names.append(planners[reference].dataset.name)
            plans.append(planners[reference].plan(request))
        if len(set(names)) < len(names):
            raise InputError(f"two of the datasets have the same name: {', '.join(names)}")
    return plans


def _dataset_references(request: Request) -> list[str]:
    references = []
    for reference in request.options.datasets:
        if reference.lower() == "paper" and not request.study.paper_datasets:
            raise InputError(f"--datasets paper: {request.name} names no paper's datasets")
        references += request.study.paper_datasets if reference.lower() == "paper" else [reference]
    return list(dict.fromkeys(references))


def _wanted(plans: Sequence[Plan]) -> list[Repeat]:
    """Each cell once, under the first name that it has."""
    distinct: dict[str, Repeat] = {}
    for plan in plans:
        for repeat in plan.wanted():
            distinct.setdefault(repeat.cell.key, repeat)
    return list(distinct.values())


def _unfinished(plans: Sequence[Plan], results: Results) -> list[Repeat]:
    return [each for each in _wanted(plans) if not each.cell.folder(results.root).finished]


def dry_run(plans: Sequence[Plan], results: Results) -> None:
    cells = [repeat.cell for repeat in _wanted(plans)]
    done = [cell.folder(results.root).finished for cell in cells]
    print_table(
        ["Dataset", "Method", "Seed", "Cell", "State"],
        (
            [
                cell.dataset,
                str(cell.label),
                str(cell.seed),
                cell.key,
                "done" if is_done else "to do",
            ]
            for cell, is_done in zip(cells, done, strict=True)
        ),
    )
    messages.print(f"{done.count(False)} to do, {done.count(True)} done")


def run(
    plans: Sequence[Plan], results: Results, resources: Resources, tracking_uri: str | None = None
) -> int:
    """Returns the number of cells that did not finish."""
    with results.locked():
        from study.report import report
        from study.tracking.mirror import LiveMirror, mirror_all
        from study.tracking.store import Store

        store = Store(results, tracking_uri)
        try:
            with Executor(resources) as executor, LiveMirror(store) as mirror:
                todo = _unfinished(plans, results)
                messages.print(
                    f"{len(todo)} cells to train, {len(_wanted(plans)) - len(todo)} done"
                )
                if todo:
                    executor.start()
                for plan in plans:
                    results.write_plan(plan.record())
                executor.run(CellQueue(todo, results.root, lambda job: mirror.notice(job.folder)))
        finally:
            store.refresh()
            mirror_all(store)
        names = list(dict.fromkeys(plan.request.folder_name for plan in plans))
        report(store, names)
        messages.print(f"\nWritten to {', '.join(str(results.root / name) for name in names)}")
        return len(_unfinished(plans, results))


def redraw(results: Results, tracking_uri: str | None = None) -> None:
    with results.locked():
        from study.report import report
        from study.tracking.mirror import mirror_all
        from study.tracking.store import Store

        store = Store(results, tracking_uri)
        mirror_all(store)
        if not store.runs["study"]:
            raise InputError(f"{results.root} holds no study; run one first")
        report(store, sorted(store.runs["study"]))
