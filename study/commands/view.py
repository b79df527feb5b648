"""What a report shows of finished studies, beyond what their plans ask for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from search_spaces.schema.outputs import with_figures
from study.display.names import match_row
from study.results.folder import Results
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.errors import InputError
from trainables.metrics import is_own, match_metric
from trainables.metrics.lists import TopLists


@dataclass(frozen=True)
class View:
    """The options of `report`. They change what is drawn, and no stored plan."""

    against: str | None = None
    metrics: Sequence[str] = ()
    figures: Sequence[str] = ()

    def apply(self, studies: Mapping[str, StudyRecord], results: Results) -> dict[str, StudyRecord]:
        """Return the studies as they are to be drawn, with their own metrics loaded."""
        plans = [p for s in studies.values() for plan in s.plans for p in (plan, *plan.earlier)]
        if self.against:
            titles = [row.title for plan in plans for row in plan.rows]
            match_row("row in --against", self.against, titles)
            studies = {name: record.against(self.against) for name, record in studies.items()}
        tasks = {plan.task for plan in plans}
        for metric in self.metrics:
            match_metric(metric, tasks.copy().pop() if len(tasks) == 1 else None)
        if self.metrics or self.figures:
            studies = {
                name: record.with_plans(lambda plan: self._changed(plan, results))
                for name, record in studies.items()
            }
        return {name: _with_own_metrics(record, results) for name, record in studies.items()}

    def _changed(self, plan: PlanRecord, results: Results) -> PlanRecord:
        """A study takes those of the metrics that its task has."""
        from study.planning.own_metrics import column_name, own_metric_records
        from trainables.method.plugins import anchored

        metrics = []
        for metric in self.metrics:
            with suppress(InputError):
                metrics.append(match_metric(metric, plan.task))
        metrics = [anchored(each, Path.cwd()) if is_own(each) else each for each in metrics]
        own = own_metric_records(metrics, results.root / plan.study, results.id)
        return plan.replace(
            metrics=list(dict.fromkeys(map(column_name, metrics))) or plan.metrics,
            own_metrics=plan.own_metrics | own,
            figures=with_figures(plan.figures, self.figures),
        )


def _with_own_metrics(record: StudyRecord, results: Results) -> StudyRecord:
    """Load the files that a command named in this very folder.

    A plan that was imported, copied or read from a server could name any file, so it runs none.
    """
    functions = {}
    for plan in (each for current in record.plans for each in (current, *current.earlier)):
        for name, own in plan.own_metrics.items():
            if results.id and own.allowed_in == results.id and name not in functions:
                functions[name] = _loaded(own.reference, results.root / record.name)
    return replace(record, own_metrics=functions) if functions else record


def _loaded(reference: str, folder: Path) -> Callable[[TopLists], np.ndarray]:
    """A file that has gone or broken since leaves a gap in its own column, with the cause."""
    from study.planning.own_metrics import OwnFunction
    from trainables.method.plugins import anchored

    try:
        return OwnFunction.load(anchored(reference, folder))
    except InputError as error:
        cause = str(error).replace(str(folder.parents[1]) + "/", "")

    def fail(lists: TopLists) -> np.ndarray:
        raise InputError(cause)

    return fail
