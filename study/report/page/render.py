"""Puts the studies' parts together into the page."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2

from study.display.glossary import explained, spelt_out
from study.report.page.leaders import standings
from study.report.page.records import Judged, StudyPage
from study.report.page.study import download
from study.report.statistics.claims import METHOD
from study.report.tables.notes import ORDER_NOTE
from study.report.tables.table import Section, Table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("study.report.page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"explained": explained, "spelt_out": spelt_out}


class _Claim(NamedTuple):
    """A verdict, with the study that it is from."""

    study: StudyPage
    judged: Judged


def render_page(studies: Sequence[StudyPage], version: str = "") -> bytes:
    """Return the page's HTML. `version` stands in its head, to tell later what it shows."""
    titles = Counter(study.title for study in studies)
    studies = [
        study.replace(title=f"{study.title}: {study.name}") if titles[study.title] > 1 else study
        for study in studies
    ]
    sections = [section for study in studies for section in study.sections]
    methods = {name.anchor: name for section in sections for name in section.methods}
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for study in studies:
        for judged in study.printout.claims:
            group = "not run" if judged.verdict == "not run" else judged.origin
            claims[group].append(_Claim(study, judged))
    datasets = {title: counts for study in studies for title, counts in study.datasets.items()}
    page = _TEMPLATES.get_template("page.html").render(
        version=version,
        studies=studies,
        standings=standings(entry for study in studies for entry in study.entries),
        claims=claims,
        how_judged=METHOD,
        order_note=ORDER_NOTE,
        sources=sorted({study.source.partition(", ")[0] for study in studies} - {""}),
        methods=sorted(methods.values(), key=lambda name: name.label.lower()),
        datasets=download("datasets", _datasets_table(datasets), {}),
        dataset_count=len(datasets),
    )
    return page.encode()


def _datasets_table(counts: Mapping[str, Mapping[str, int]]) -> Table:
    names = list(dict.fromkeys(name for each in counts.values() for name in each))
    rows = [
        [
            title,
            *(f"{each[name]:,}" if name in each else "" for name in names),
            f"{each['interactions'] / each['users'] / each['items']:.3%}",
        ]
        for title, each in sorted(counts.items())
    ]
    notes = ["Interactions are positives. The KGIC paper's counts include the label-0 rows."]
    header = ["Dataset", *map(str.capitalize, names), "Density"]
    return Table("Datasets", [Section("", header, rows, notes if "label-0 rows" in names else [])])
