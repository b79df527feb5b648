"""The `import` command: adds another results folder's finished work to this one."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from search_spaces.schema.study import anchor_method, relative_method
from study.best.record import RUNS, RunRecord
from study.display.console import messages
from study.results.dataset_identity import name_for_import
from study.results.folder import Results
from study.results.plans import add_plan, every_plan, read_plans
from study.results.records import PlanRecord, SearchRecord
from trainables.cell.key import key_of_record
from trainables.errors import InputError, NewerFormat
from trainables.storage import names
from trainables.storage.files import replacing
from trainables.storage.folder import Folder
from trainables.training.checkpoint import is_whole


def import_folder(source: Results, target: Results, tracking_uri: str | None = None) -> int:
    """Check the source's work, add what is sound, and return the number of refusals."""
    from study.tracking.mirror import mirror_all, opened

    sound, faults = check_source(source)
    plans = read_plans(source)
    for summary in source.search_files():
        SearchRecord.read(summary)
    runs_of_best = sorted((source.root / RUNS).glob("*.json"))
    for run in runs_of_best:
        RunRecord.read(run)
    for fault in faults:
        messages.print(f"not imported: {fault}")
    with opened(target, tracking_uri) as store:
        _copy_folders(sound, source, target)
        _copy_searches(source, target)
        new_runs = [run for run in runs_of_best if not (target.root / RUNS / run.name).exists()]
        _copy(new_runs, target.root / RUNS)
        _copy_plans(plans, source, target)
        mirror_all(store)
    return len(faults)


def check_source(source: Results) -> tuple[list[Folder], list[str]]:
    """Return its sound finished cells and select stages, and what is wrong with the others."""
    selections = [Folder(path) for path in sorted(source.root.glob(f"{names.SELECTIONS}/*/"))]
    checks = dict.fromkeys(source.cell_folders(), _check_cell)
    checks |= dict.fromkeys(selections, _check_selection)
    checks = {folder: check for folder, check in checks.items() if folder.finished}
    if not checks:
        raise InputError(f"{source.root} holds no finished cell")
    sound, faults = [], []
    for folder, check_result in checks.items():
        try:
            check_result(folder)
            folder.ranks()
            folder.lists()
            if folder.weights.exists() and not is_whole(folder.weights):
                raise InputError(f"{folder.weights.name} is damaged")
            sound.append(folder)
        except NewerFormat:
            raise
        except InputError as error:
            faults.append(f"{folder.path.name}: {error}")
    return sound, faults


def _check_cell(folder: Folder) -> None:
    result = folder.cell_result()
    if not key_of_record(result) == result.key == folder.path.name:
        raise InputError("its settings do not give its key")
    if not set(result.metrics) <= result.scores(result.protocol.scored_part).keys():
        raise InputError("some of its scores are missing")


def _check_selection(folder: Folder) -> None:
    folder.selection_result()


def _copy_folders(folders: Sequence[Folder], source: Results, target: Results) -> None:
    """What is finished here is never replaced."""
    new = set()
    for theirs in folders:
        ours = Folder(target.root / theirs.path.relative_to(source.root))
        if not ours.finished:
            with ours.locked():
                _copy(theirs.finished_files, ours.path)
                ours.clear()
            new.add(theirs)
    cells = set(folders) & set(source.cell_folders())
    messages.print(f"{len(cells & new)} cells imported, {len(cells - new)} were here already")


def _copy_searches(source: Results, target: Results) -> None:
    """A search is copied if it is new here, or goes further than the one here."""
    for summary in source.search_files():
        theirs = summary.with_name(names.JOURNAL)
        ours = target.root / theirs.relative_to(source.root)
        journal = theirs.read_bytes() if theirs.exists() else b""
        if not ours.exists() or journal.startswith(ours.read_bytes()):
            _copy([theirs, summary], ours.parent)
        elif not ours.read_bytes().startswith(journal):
            messages.print(f"search {ours.parent.name} went another way here, and stays as it is")


def _copy_plans(plans: Sequence[PlanRecord], source: Results, target: Results) -> None:
    """Plans make the imported cells rows of a study, which reports and `recommend` know."""
    known, theirs = every_plan(target), every_plan(source)
    renamed: dict[str, str] = {}
    for plan in plans:
        if plan.dataset not in renamed:
            versions = [each for each in theirs if each.dataset == plan.dataset]
            renamed[plan.dataset] = name_for_import(versions, known, taken=renamed.values())
        folders = source.root / plan.study, target.root / plan.study
        add_plan(target, _moved(plan, renamed[plan.dataset], *folders))


def _moved(plan: PlanRecord, dataset: str, old_folder: Path, new_folder: Path) -> PlanRecord:
    """Return the plan under the dataset's name here, still pointing at its plug-in files."""
    rows = [
        row.replace(method=relative_method(anchor_method(row.method, old_folder), new_folder))
        for row in plan.rows
    ]
    earlier = [_moved(each, dataset, old_folder, new_folder) for each in plan.earlier]
    return plan.replace(dataset=dataset, rows=rows, earlier=earlier)


def _copy(files: Sequence[Path], folder: Path) -> None:
    """Copy in order, since the last file marks the folder as whole."""
    for file in filter(Path.exists, files):
        with file.open("rb") as source, replacing(folder / file.name) as target:
            shutil.copyfileobj(source, target)
