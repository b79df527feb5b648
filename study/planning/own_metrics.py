"""Loads a user's metric, named as `file.py:function`, as a plug-in class is loaded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from search_spaces.schema.study import relative_file
from study.results.records import OwnMetric
from trainables.errors import InputError, describe_error
from trainables.method.plugins import Plugin
from trainables.metrics import is_own, metric_title
from trainables.metrics.lists import TopLists


@dataclass(frozen=True)
class OwnFunction:
    """A user's function of a model's lists. Its errors name the user's line."""

    function: Callable[[TopLists], Any]
    files: list[Path]

    @classmethod
    def load(cls, reference: str) -> Self:
        """Run the file, and find the function in it."""
        plugin = Plugin.read(reference)
        found = getattr(plugin.module(), plugin.class_name, None)
        if not callable(found):
            raise InputError(f"{plugin.source.file.name} has no function {plugin.class_name!r}")
        return cls(found, plugin.files)

    def __call__(self, lists: TopLists) -> np.ndarray:
        try:
            with np.errstate(invalid="ignore"):  # 0 / 0 is how a user is left unscored
                return np.asarray(self.function(lists))
        except (Exception, SystemExit) as error:
            raise InputError(f"it failed with {describe_error(error, self.files)}") from error


def column_name(metric: str) -> str:
    """Return what plans and CSV files call a metric. A user's own loses its folder."""
    return Path(metric).name


def own_metric_records(
    metrics: Iterable[str], study_folder: Path, results_id: str
) -> dict[str, OwnMetric]:
    """Load those of `metrics` that are the user's own, and describe each by its column's name."""
    references = [metric for metric in dict.fromkeys(metrics) if is_own(metric)]
    if len({metric_title(each) for each in references}) < len(references):
        raise InputError("two of your metrics have the same function name; rename one")
    return {
        column_name(reference): OwnMetric(
            reference=relative_file(reference, study_folder),
            lower_is_better=bool(
                getattr(OwnFunction.load(reference).function, "lower_is_better", False)
            ),
            allowed_in=results_id,
        )
        for reference in references
    }
