"""Tables and figures as LaTeX floats for a two-column paper. Users' text stays text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from study.report.tables.formats import styled_rows
from study.report.tables.table import Section, Table

_STYLES = {
    "best": r"\textbf{{{}}}".format,
    "second": r"\underline{{{}}}".format,
    "heading": r"\addlinespace\emph{{{}}}".format,
}
_CHARACTERS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\^{}",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "↓": r"$\downarrow$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "§": r"$^\mathsection$",
        "¶": r"$^\mathparagraph$",
        "°": r"$^\circ$",
        "—": r"\textemdash{}",
        "\N{EN DASH}": r"\textendash{}",
        "\n": " ",
    }
)
# A float and a size of type, with the most points of width that they hold, as `_points` counts.
_LAYOUTS = [
    ("table", "footnotesize", 225),
    ("table", "scriptsize", 245),
    ("table*", "footnotesize", 465),
    ("table*", "scriptsize", 510),
]
_MOST_ROWS = 50


def escaped(text: str) -> str:
    """Return text that LaTeX prints as it is, with a true minus before a number."""
    text = re.sub("-(?=-)", "-{}", text.translate(_CHARACTERS))
    return re.sub(r"^-(?=\d)", "$-$", text)


def latex(table: Table) -> str:
    """Return a table as floats. A section too wide or too long for a page becomes several."""
    floats = []
    for section in table.sections:
        narrow = section.narrowed(lambda each: _points(each) <= _LAYOUTS[-1][2])
        title = ": ".join(filter(None, [table.title, section.title]))
        for place, part in enumerate(page for each in narrow for page in _shortened(each)):
            floats.append(_float(title + (" (continued)" if place else ""), part))
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(floats)


def figure_float(file: str, caption: str, *, wide: bool) -> str:
    """Return a float that shows a figure's file at its own size, above its caption."""
    kind = "figure*" if wide else "figure"
    lines = [
        r"% Needs \usepackage{graphicx}, and the results folder in \graphicspath",
        rf"\begin{{{kind}}}",
        rf"\centering\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{{{file}}}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _points(section: Section) -> float:
    return sum(4.4 * width + 6 for width in section.widths)


def _shortened(section: Section) -> Iterator[Section]:
    """Yield the section in parts of at most `_MOST_ROWS` rows. The last keeps the notes."""
    for start in range(0, len(section.rows), _MOST_ROWS):
        is_last = start + _MOST_ROWS >= len(section.rows)
        yield replace(
            section,
            rows=section.rows[start : start + _MOST_ROWS],
            emphasis={(row - start, at): kind for (row, at), kind in section.emphasis.items()},
            headings={row - start: text for row, text in section.headings.items()},
            notes=section.notes if is_last else [],
            footer=section.footer if is_last else 0,
        )


def _float(title: str, section: Section) -> str:
    fitting = [layout[:2] for layout in _LAYOUTS if _points(section) <= layout[2]]
    kind, size = fitting[0] if fitting else ("table*", "tiny")
    cells = [map(escaped, section.header), *styled_rows(section, escaped, _STYLES)]
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    if section.footer:
        rows.insert(len(rows) - section.footer, r"\midrule")
    alignment = "l" + ("r" if section.numeric else "l") * (len(section.header) - 1)
    lines = [
        rf"\begin{{{kind}}}",
        rf"\caption{{{escaped(title)}{'' if title.endswith(('.', '?')) else '.'}}}",
        rf"\smallskip\centering\{size}\setlength{{\tabcolsep}}{{3pt}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *[r"\toprule", *_upper_header(section), header, r"\midrule", *rows, r"\bottomrule"],
        r"\end{tabular}",
        r"\par\smallskip\raggedright\scriptsize",
        *map(escaped, section.notes),
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _upper_header(section: Section) -> list[str]:
    """Return a line with each name of `above` across its columns, and a rule under each."""
    cells, rules, start = [], [], 1
    for name, columns in groupby(section.above):
        count = len(list(columns))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{escaped(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []
