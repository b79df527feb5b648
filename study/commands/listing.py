"""The `list` command with no name: what can be named, on one screen. It imports no torch."""

from rich.text import Text

from search_spaces.built_in import study_names
from study.datasets import dataset_names
from study.display.console import output, print_wrapped
from study.display.glossary import BY_KIND

_HINT = (
    "`list NAME` describes one of these, or a whole kind: try ablation, RCL or datasets. "
    "`list settings` has the settings of every method, and `list spaces` what a search covers."
)


def names_by_kind() -> dict[str, list[str]]:
    """Return the names of the studies, datasets, encoders and losses."""
    parts = {kind: list(meanings) for kind, meanings in BY_KIND.items()}
    return {"studies": study_names(), "datasets": dataset_names(), **parts}


def list_names() -> None:
    """Print the names of each kind, and how to learn more."""
    for kind, names in names_by_kind().items():
        print_wrapped(", ".join(names), indent=10, label=Text(kind, "bold"))
    output.print()
    print_wrapped(_HINT, "dim")
