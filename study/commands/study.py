"""Runs studies: plan, search, train what is missing, mirror, report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from study.datasets import dataset_names, load_dataset
from study.datasets.dataset import Dataset
from study.display.console import messages, print_table
from study.execution.estimates import check_fits, describe_needs, describe_total
from study.execution.executor import executor_for
from study.execution.queue import CellQueue, Queue
from study.execution.resources import Resources
from study.planning.checks import skipped_keys
from study.planning.plan import Plan, Planner
from study.planning.plan_record import plan_record
from study.planning.repeats import Repeat
from study.planning.requests import Request
from study.results.dataset_identity import name_in_folder
from study.results.folder import Results
from study.results.plans import every_plan, save_plan
from study.search.search import Search, trials_left
from trainables.cell import Cell
from trainables.errors import InputError
from trainables.needs import Needs
from trainables.storage.records import EvaluationProtocol


def plan_all(
    requests: Sequence[Request], results: Results, loaded: Sequence[Dataset] = ()
) -> list[Plan]:
    """Plan each study on each dataset. Whatever is wrong is found before anything is written."""
    given = {dataset.name: dataset for dataset in loaded}
    stored = every_plan(results)
    planners: dict[str, Planner] = {}
    plans: dict[tuple[str, str], Plan] = {}
    for request in requests:
        for reference in _dataset_references(request):
            if reference not in planners:
                dataset = given.get(reference) or load_dataset(reference, request.options.columns)
                others = {each.dataset.name: each.dataset for each in planners.values()}
                name = name_in_folder(dataset, stored, others)
                planners[reference] = Planner(dataset, name, stored)
            plan = planners[reference].plan(request).with_stored_work(results.root)
            plans.setdefault((request.folder_name, plan.dataset.name), plan)
    for line in _remarks(requests, planners):
        messages.print(line)
    return list(plans.values())


def _dataset_references(request: Request) -> Iterator[str]:
    for reference in request.options.datasets:
        if reference.lower() != "paper":
            yield reference
        elif request.study.paper_datasets:
            yield from request.study.paper_datasets
        else:
            raise InputError(f"--datasets paper: {request.name} names no paper's datasets")


def _remarks(requests: Sequence[Request], planners: dict[str, Planner]) -> Iterator[str]:
    """Yield a line for each thing that the command skips, drops or renames."""
    rows = [row for request in requests for row in request.rows]
    yield from skipped_keys(rows, requests[0].options, requests[0].space)
    own = [name for each in planners.values() for name in (each.given_name, each.dataset.name)]
    known = {name.lower() for name in (*dataset_names(), *own)}
    for rule in (rule for request in requests for rule in request.study.settings):
        if rule.datasets and known.isdisjoint(map(str.lower, rule.datasets)):
            yield f"the settings for {', '.join(rule.datasets)} fit no known dataset"
    for reference, planner in planners.items():
        dataset = planner.dataset
        if dataset.name != planner.given_name:
            yield f"{reference} is called {dataset.name}: {planner.given_name} is other data here"
        yield from (f"{dataset.name}: {note}" for note in dataset.notes)
        if dropped := [f"{count:,} {why}" for why, count in dataset.dropped.items() if count]:
            yield f"{dataset.name}: dropped {', '.join(dropped)}"


def _wanted(plans: Sequence[Plan]) -> list[Repeat]:
    return [repeat for plan in plans for repeat in plan.wanted()]


def _cells(plans: Sequence[Plan]) -> list[tuple[Cell, Repeat]]:
    """Return each cell once, under the first name that it has."""
    distinct: dict[str, tuple[Cell, Repeat]] = {}
    for repeat in _wanted(plans):
        if repeat.cell:
            distinct.setdefault(repeat.cell.key, (repeat.cell, repeat))
    return list(distinct.values())


def _searches(plans: Sequence[Plan]) -> list[Search]:
    searches = [repeat.search for repeat in _wanted(plans) if repeat.search]
    return list({search.key: search for search in searches}.values())


def check_memory(plans: Sequence[Plan], results: Results, resources: Resources) -> None:
    """Refuse a row with work to do that this machine could never hold."""
    for plan in plans:
        for row in (each for each in plan.rows if each.row.is_wanted(plan.request.options)):
            todo = [each for each in row.repeats if not _is_finished(each, results)]
            if todo:
                method = (todo[0].cell or todo[0].untuned).method
                needs = method.needs(todo[0].load_split().selection.train)
                check_fits(row.row.title, needs, method.uses_gpu, resources)


def _is_finished(repeat: Repeat, results: Results) -> bool:
    return repeat.cell is not None and repeat.cell.folder(results.root).finished


def dry_run(plans: Sequence[Plan], results: Results, resources: Resources) -> None:
    """Print each search and cell, and what each that is not done would cost."""
    check_memory(plans, results, resources)
    trials = plans[0].request.options.trials
    lines, jobs = [], []
    for search in _searches(plans):
        left = trials_left(search.summary(results.root), trials)
        names = [search.display["dataset"], f"search {search.display['label']}", str(search.seed)]
        trial = search.method.needs(search.data.train)
        state = [f"{left} trials to do", *describe_needs(_times(left, trial))] if left else ["done"]
        lines.append([*names, search.key, *state])
        jobs += [trial] * left
    # Split by split, since only a few splits are kept in memory.
    by_split = sorted(_cells(plans), key=lambda pair: pair[1].split_seed)
    todo = {
        cell.key: _needs_of(cell, each)
        for cell, each in by_split
        if not _is_finished(each, results)
    }
    for cell, _ in _cells(plans):
        state = ["to do", *describe_needs(todo[cell.key])] if cell.key in todo else ["done"]
        lines.append([cell.dataset, cell.label, str(cell.seed), cell.key, *state])
    jobs += todo.values()
    jobs += [_needs_of(each.untuned, each) for each in _wanted(plans) if each.cell is None]
    print_table(["Dataset", "Method", "Seed", "Key", "State", "Time", "Memory"], lines)
    done = sum(line[-1] == "done" for line in lines)
    total = f"; {describe_total(jobs, resources)}" if jobs else ""
    messages.print(f"{len(lines) - done} to do, {done} done{total}")


def _needs_of(cell: Cell, repeat: Repeat) -> Needs:
    retrains = cell.task == "ranking" and cell.protocol is EvaluationProtocol.VALIDATION
    return _times(2 if retrains else 1, cell.method.needs(repeat.load_split().selection.train))


def _times(count: int, needs: Needs) -> Needs:
    return Needs(count * needs.seconds, needs.memory)


def train(
    plans: Sequence[Plan], results: Results, resources: Resources, notice: Callable[[Path], None]
) -> int:
    """Run the searches, then the cells, and return the number of cells that did not finish.

    `notice` is called with each path that changes.
    """
    root = results.root
    with executor_for(resources, root) as executor:

        def run(queue: Queue) -> None:
            if queue.total:
                executor.start()  # it may refuse, and then no plan is stored
            for plan in plans:  # first, so that an interrupted command's work is reported
                save_plan(results, plan_record(plan, root))
            executor.run(queue)

        if searches := _searches(plans):
            from study.search.queue import SearchQueue

            queue = SearchQueue(searches, plans[0].request.options.trials, root, notice)
            messages.print(f"{queue.total} trials to run, in {len(searches)} searches")
            run(queue)
            plans = [plan.with_stored_work(root) for plan in plans]
        cells = _cells(plans)
        todo = [(cell, each.load_split) for cell, each in cells if not cell.folder(root).finished]
        messages.print(f"{len(todo)} cells to train, {len(cells) - len(todo)} done")
        run(CellQueue(todo, root, notice))
    without_winner = sum(repeat.cell is None for repeat in _wanted(plans))
    return without_winner + sum(not cell.folder(root).finished for cell, _ in todo)


def run_plans(
    plans: Sequence[Plan], results: Results, resources: Resources, tracking_uri: str | None = None
) -> int:
    """Train what is missing, mirror it into MLflow, and report. Return the number of failures."""
    check_memory(plans, results, resources)
    studies = dict.fromkeys(plan.request.folder_name for plan in plans)
    work = partial(train, plans, results, resources)
    return run_and_report(work, studies, results, resources, tracking_uri)


def run_and_report(
    work: Callable[[Callable[[Path], None]], int],
    studies: Iterable[str],
    results: Results,
    resources: Resources,
    tracking_uri: str | None = None,
) -> int:
    """Hold the folder while `work` trains, and then report these studies. Return what it returns.

    `work` is given a function to call with each path that changes, for the live mirror.
    """
    if resources.inline and find_spec("mlflow") is None:
        from study.commands.tables import report_without_mlflow

        messages.print("MLflow is not installed, so there are no figures; `import` this folder")
        with results.locked():
            failed = work(lambda path: None)
            report_without_mlflow(results, studies)
        return failed
    from study.commands.report import report
    from study.tracking.mirror import LiveMirror, opened

    with opened(results, tracking_uri) as store:
        with LiveMirror(store) as mirror:
            failed = work(mirror.notice)
        report(store, studies)
    return failed
