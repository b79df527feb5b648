"""A table in the terminal, Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from typing import Any

import pandas as pd

from study.console import output, print_table
from study.report.table import Block, Table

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
        "—": r"\textemdash{}",
        "\n": " ",
    }
)


def show(table: Table) -> None:
    output.print(f"\n{table.title}", style="bold")
    for block in table.blocks:
        output.print(f"\n{block.title}", style="bold")
        print_table(block.header, block.rows, numeric=True)
        for note in block.notes:
            output.print(note, style="dim")


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    lines = [f"## {_markdown_text(table.title)}"]
    for block in table.blocks:
        header, *rows = (
            f"| {' | '.join(map(_markdown_text, row))} |" for row in [block.header, *block.rows]
        )
        rule = "|:--|" + "--:|" * (len(block.header) - 1)
        lines += ["", f"### {_markdown_text(block.title)}", "", header, rule, *rows, ""]
        lines += [f"- {_markdown_text(note)}" for note in block.notes]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def latex(table: Table) -> str:
    blocks = [_latex_block(table.title, block) for block in table.blocks]
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(blocks)


def _latex_block(title: str, block: Block) -> str:
    header, *rows = (
        " & ".join(map(_latex_text, row)) + r" \\" for row in [block.header, *block.rows]
    )
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_latex_text(title)}: {_latex_text(block.title)}.}}",
        rf"\begin{{tabular}}{{l{'r' * (len(block.header) - 1)}}}",
        *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
        r"\end{tabular}",
        r"\par\smallskip\raggedright",
        *(_latex_text(note) + r"\par" for note in block.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _spreadsheet_text(value: Any) -> Any:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def csv(frame: pd.DataFrame) -> bytes:
    safe = [[_spreadsheet_text(value) for value in row] for row in frame.to_numpy(object)]
    return pd.DataFrame(safe, columns=frame.columns, dtype=object).to_csv(index=False).encode()
