"""A table in the terminal, Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from rich.text import Text

from study.display.console import output, print_table
from study.display.spreadsheet import as_text
from study.report.tables.build import Section, Table

_TERMINAL_STYLES = {
    kind: partial(Text, style=style)
    for kind, style in {"best": "bold", "second": "underline", "heading": "italic"}.items()
}
_MARKDOWN_STYLES = {
    "best": "**{}**".format,
    "second": "<ins>{}</ins>".format,
    "heading": "*{}*".format,
}
_LATEX_STYLES = {
    "best": r"\textbf{{{}}}".format,
    "second": r"\underline{{{}}}".format,
    "heading": r"\addlinespace\emph{{{}}}".format,
}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "°": r"$^\circ$",
        "—": r"\textemdash{}",
        "\n": " ",
    }
)


def _lines(
    section: Section, text: Callable[[str], Any], styles: Mapping[str, Callable]
) -> list[list]:
    """Return the rows as one format writes them, each heading on a line of its own."""
    lines = []
    for row, cells in enumerate(section.rows):
        if row in section.headings:
            lines.append([styles["heading"](text(section.headings[row])), *[""] * (len(cells) - 1)])
        line = [text(cell) for cell in cells]
        for column, cell in enumerate(line):
            if kind := section.emphasis.get((row, column)):
                line[column] = styles[kind](cell)
        lines.append(line)
    return lines


def show(table: Table) -> None:
    """Print a table in the terminal."""
    output.print(f"\n{table.title}", style="bold")
    for section in table.sections:
        output.print(f"\n{section.title}", style="bold")
        print_table(section.header, _lines(section, str, _TERMINAL_STYLES), numeric=section.numeric)
        for note in section.notes:
            output.print(note, style="dim")


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    """Return a table as Markdown."""
    lines = [f"## {_markdown_text(table.title)}"]
    for section in table.sections:
        cells = [
            map(_markdown_text, section.header),
            *_lines(section, _markdown_text, _MARKDOWN_STYLES),
        ]
        header, *rows = (f"| {' | '.join(row)} |" for row in cells)
        rule = "|:--|" + ("--:|" if section.numeric else ":--|") * (len(section.header) - 1)
        lines += ["", f"### {_markdown_text(section.title)}", "", header, rule, *rows, ""]
        lines += [f"- {_markdown_text(note)}" for note in section.notes]
    lines += [f"\n{_markdown_text(note)}" for note in table.notes]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def latex(table: Table) -> str:
    """Return a table as LaTeX, with one `table*` for each section."""
    sections = [_latex_section(table.title, section) for section in table.sections]
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(sections)


def _latex_section(title: str, section: Section) -> str:
    cells = [map(_latex_text, section.header), *_lines(section, _latex_text, _LATEX_STYLES)]
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = zip(section.header, *section.rows, strict=True)
    width = sum(max(map(len, column)) + 2 for column in columns)
    size = "footnotesize" if width <= 110 else "scriptsize" if width <= 125 else "tiny"
    lines = [
        r"\begin{table*}",
        rf"\centering\{size}\setlength{{\tabcolsep}}{{4pt}}",
        rf"\caption{{{_latex_text(title)}: {_latex_text(section.title)}.}}",
        rf"\begin{{tabular}}{{l{'r' * (len(section.header) - 1)}}}",
        *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
        r"\end{tabular}",
        r"\par\smallskip\raggedright",
        *(_latex_text(note) + r"\par" for note in section.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def csv(frame: pd.DataFrame) -> bytes:
    """Return a frame as CSV, in which no text can run as a formula."""
    safe = [[as_text(value) for value in row] for row in frame.to_numpy(object)]
    return pd.DataFrame(safe, columns=frame.columns, dtype=object).to_csv(index=False).encode()
