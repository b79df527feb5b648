"""The `export` command. All that can be wrong is found before the refit."""

from pathlib import Path

from study.commands.recommend import chosen_row, default_output, refitted
from study.datasets.dataset import Dataset
from study.display.console import messages
from study.execution.resources import Resources
from study.recommend import outputs
from study.recommend.export import earlier_archives, write_export
from study.results.folder import Results


def export_model(
    results: Results,
    dataset: Dataset,
    method: str | None,
    resources: Resources,
    output: Path | None,
) -> Path:
    """Write the model that `recommend` would use, and return its folder."""
    folder = output or default_output(results, dataset, "-model")
    earlier_archives(folder)
    chosen = chosen_row(results, dataset, method)
    outputs.check_portable(chosen.method, "cannot be exported")
    with refitted(chosen, dataset, results, resources) as trainer:
        recommender = outputs.recommender(trainer, dataset)
    about = {
        "method": chosen.method.name,
        "settings": chosen.method.effective_settings(),
        "epochs": chosen.epochs,
        "dataset": dataset.name,
    }
    write_export(folder, recommender, outputs.logged_users(dataset), [*dataset.item_ids], about)
    messages.print(f"{chosen.method.name} exported to {folder}")
    return folder
