"""One colour, marker and dash for each method, in every figure of a results folder."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from study.results.study_record import StudyRecord

# Okabe and Ito's colours for colour-blind readers, with indigo in place of their pale yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#E69F00", "#CC79A7", "#56B4E9", "#332288"]
# Shapes and dashes tell the methods apart in grey. The second half of the markers is hollow.
MARKERS = [(shape, fill) for fill in ("full", "none") for shape in "os^DvP*X<>ph"]
DASHES: list[Any] = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]


class Style(NamedTuple):
    """How a method is drawn."""

    colour: str
    marker: tuple[str, str]
    dash: Any


def styles_of(studies: Iterable[StudyRecord]) -> dict[str, Style]:
    """Return a style for each row's label. Labels choose in the order that they first trained."""
    first_trained: dict[str, float] = {}
    tables = []
    for record in studies:
        rows = [row for plan in record.plans for each in plan.with_earlier() for row in each.rows]
        tables.append({row.label for row in rows})
        for row in rows:
            cells = [record.cells.get(repeat.key or "") for repeat in row.cells]
            times = [cell.started for cell in cells if cell]
            first_trained[row.label] = min([first_trained.get(row.label, math.inf), *times])
    return assign(sorted(first_trained, key=first_trained.__getitem__), tables)


def assign(labels: Sequence[str], tables: Sequence[set[str]]) -> dict[str, Style]:
    """Give each label in turn what the labels beside it use least, in small tables above all."""
    styles: dict[str, Style] = {}
    for label in labels:
        nearness: dict[str, float] = dict.fromkeys(styles, 1e-6)
        for table in (each for each in tables if label in each):
            for other in table & styles.keys():
                nearness[other] += 1 / len(table) ** 2
        choices = enumerate([COLOURS, MARKERS, DASHES])
        styles[label] = Style(*(_least_used(each, at, styles, nearness) for at, each in choices))
    return styles


def _least_used(
    choices: Any, place: int, styles: Mapping[str, Style], nearness: Mapping[str, float]
) -> Any:
    use: Any = Counter()
    for label, style in styles.items():
        use[style[place]] += nearness[label]
    return min(choices, key=use.__getitem__)
