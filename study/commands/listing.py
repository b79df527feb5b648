"""The `list` command with no name: everything that can be named, on one screen."""

from rich.text import Text

from search_spaces.built_in import study_names
from search_spaces.schema.space import space_names
from study.datasets import dataset_names
from study.display.console import output, print_wrapped
from trainables.method.registry import ENCODERS, LOSSES

SETTING_GROUPS = ["train", "data", "time"]


def names_by_kind() -> dict[str, list[str]]:
    """Return every name that `list` can describe, by its kind."""
    return {
        "studies": study_names(),
        "datasets": dataset_names(),
        "encoders": list(ENCODERS),
        "losses": list(LOSSES),
        "spaces": space_names(),
        "settings": SETTING_GROUPS,
    }


def list_names() -> None:
    """Print the names of each kind, and how to learn more."""
    for kind, names in names_by_kind().items():
        print_wrapped(", ".join(names), indent=10, label=Text(kind, "bold"))
    output.print()
    print_wrapped(
        "`list NAME` describes any of these, as in `list ablation`, `list RCL` or `list datasets`.",
        "dim",
    )
