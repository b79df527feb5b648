"""Fills the tables in the README and the manual from the published cells.

`python -m benchmarks.quoted_tables` rewrites what stands between two comments like these:

    <!-- scores of ablation on yelp2018 -->
    <!-- end -->

`claims` in place of `scores` gives the verdicts. Commas separate several studies or datasets.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from study.report.scores import current_scores, order_mark
from study.report.statistics.claims import findings
from study.report.tables.build import score_text
from study.results.folder import Results
from study.results.study_record import StudyRecord, studies_in_folder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_QUOTE = re.compile(r"(<!-- (scores|claims) of (\S+) on (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)

Line = dict[str, str]


def filled(page: str, studies: Mapping[str, StudyRecord]) -> str:
    """Return the page with each quoted table drawn again."""

    def table(quote: re.Match[str]) -> str:
        opening, kind, names, datasets, closing = quote.groups()
        lines_of = _score_lines if kind == "scores" else _claim_lines
        lines = []
        for name, dataset in product(names.split(","), datasets.split(",")):
            where = {"Dataset": dataset} if "," in datasets else {}
            found = (where | line for line in lines_of(studies[name], dataset))
            lines += [line for line in found if line not in lines]  # studies may share a row
        return f"{opening}{_markdown(lines, numeric=kind == 'scores')}\n{closing}"

    return _QUOTE.sub(table, page)


def _score_lines(study: StudyRecord, dataset: str) -> Iterator[Line]:
    (scores,) = (each for each in current_scores(study) if each.plan.dataset == dataset)
    for row in (each for each in scores.rows if each.cells):
        line = {"Method": row.row.title + order_mark(row.row)}
        for metric in scores.plan.metrics:
            look = scores.plan.look(metric)
            line[look.title] = score_text(row, metric)
            if metric in row.row.paper:
                line[f"The paper's {look.title}"] = look.text(row.row.paper[metric])
        yield line


def _claim_lines(study: StudyRecord, dataset: str) -> Iterator[Line]:
    for each in findings(study):
        if each.dataset == dataset and each.effect:
            effect = f"{each.part.name}: {each.evidence}"
            yield {"Claim": each.claim, "Verdict": each.verdict, "Effect": effect}


def _markdown(lines: Sequence[Line], numeric: bool) -> str:
    header = max((list(line) for line in lines), key=len)
    rule = ["--:" if numeric and name not in ("Dataset", "Method") else ":--" for name in header]
    rows = [header, rule, *([line.get(name, "") for name in header] for line in lines)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    published = studies_in_folder(Results(ROOT / "results/published"))
    for file in PAGES:
        text = file.read_text()
        if (new := filled(text, published)) != text:
            file.write_text(new)
