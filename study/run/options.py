"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Names = list[str] | None
ResultsOption = Annotated[Path, Option(metavar="DIR", help="The results folder.")]
AgainstOption = Annotated[
    str | None, Option(metavar="METHOD", help="The row that gains are measured from.")
]
MetricsOption = Annotated[
    Names,
    Option(metavar="A,B", help="The table's columns, such as ndcg_at_10 or file.py:function."),
]
FiguresOption = Annotated[
    Names, Option(metavar="A,B", help="More figures, such as groups, line, heatmap or cost.")
]
TrackingOption = Annotated[
    str | None, Option(metavar="URI", help="An MLflow server.", show_default="DIR/mlflow.db")
]
ColumnsOption = Annotated[
    str | None,
    Option(metavar="user,item,...", help="The roles of a file's columns, or ROLE=NAME pairs."),
]
CpusOption = Annotated[float, Option(metavar="N", help="Cores, and threads, for each trial.")]
GpusOption = Annotated[
    float | None, Option(metavar="N", help="0 to 1.", show_default="what its memory needs")
]
