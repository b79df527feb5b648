"""A table in the terminal, Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from rich.text import Text

from study.display.console import output, print_table
from study.display.spreadsheet import as_text
from study.report.tables.build import Block, Table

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


def _lines(block: Block, text: Callable[[str], Any], styles: Mapping[str, Callable]) -> list[list]:
    """The rows as one format writes them, each heading on a line of its own."""
    lines = []
    for row, cells in enumerate(block.rows):
        if row in block.headings:
            lines.append([styles["heading"](text(block.headings[row])), *[""] * (len(cells) - 1)])
        lines.append(
            [
                styles[kind](text(cell))
                if (kind := block.emphasis.get((row, column)))
                else text(cell)
                for column, cell in enumerate(cells)
            ]
        )
    return lines


def show(table: Table) -> None:
    output.print(f"\n{table.title}", style="bold")
    for block in table.blocks:
        output.print(f"\n{block.title}", style="bold")
        print_table(block.header, _lines(block, str, _TERMINAL_STYLES), numeric=block.numeric)
        for note in block.notes:
            output.print(note, style="dim")


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    lines = [f"## {_markdown_text(table.title)}"]
    for block in table.blocks:
        cells = [
            map(_markdown_text, block.header),
            *_lines(block, _markdown_text, _MARKDOWN_STYLES),
        ]
        header, *rows = (f"| {' | '.join(row)} |" for row in cells)
        rule = "|:--|" + ("--:|" if block.numeric else ":--|") * (len(block.header) - 1)
        lines += ["", f"### {_markdown_text(block.title)}", "", header, rule, *rows, ""]
        lines += [f"- {_markdown_text(note)}" for note in block.notes]
    lines += [f"\n{_markdown_text(note)}" for note in table.notes]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def latex(table: Table) -> str:
    blocks = [_latex_block(table.title, block) for block in table.blocks]
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(blocks)


def _latex_block(title: str, block: Block) -> str:
    cells = [map(_latex_text, block.header), *_lines(block, _latex_text, _LATEX_STYLES)]
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    width = sum(max(map(len, column)) + 2 for column in zip(block.header, *block.rows, strict=True))
    size = "footnotesize" if width <= 110 else "scriptsize" if width <= 125 else "tiny"
    lines = [
        r"\begin{table*}",
        rf"\centering\{size}\setlength{{\tabcolsep}}{{4pt}}",
        rf"\caption{{{_latex_text(title)}: {_latex_text(block.title)}.}}",
        rf"\begin{{tabular}}{{l{'r' * (len(block.header) - 1)}}}",
        *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
        r"\end{tabular}",
        r"\par\smallskip\raggedright",
        *(_latex_text(note) + r"\par" for note in block.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def csv(frame: pd.DataFrame) -> bytes:
    safe = [[as_text(value) for value in row] for row in frame.to_numpy(object)]
    return pd.DataFrame(safe, columns=frame.columns, dtype=object).to_csv(index=False).encode()
