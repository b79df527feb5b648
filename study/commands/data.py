"""The `data` command: how a dataset was read, what it holds, and how it is split."""

from collections.abc import Iterator

from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import dropped_users, scored, split_for_ranking, split_labelled
from study.display.console import output, print_table
from study.display.names import dataset_title
from trainables.data import Split

_SPLITS = {
    "user": "at random for each user, shown for split seed 0",
    "time": "by one global time",
    "last": "each user's last two items",
    "latest": "each user's latest items",
    "given": "given files",
}
_VALIDATION = {"latest": "each user's latest training items", "random": "at random for each user"}
_FILES_SHOWN = 5


def describe_dataset(reference: str, columns: str | None = None) -> None:
    """Print a dataset's description. What was read is printed even if it cannot be split."""
    dataset = load_dataset(reference, columns)
    lines = list(_what_was_read(dataset))
    try:
        lines += _part_sizes("ranking", dataset, split_for_ranking(dataset, 0))
        if dataset.negatives:
            lines += _part_sizes("labelled", dataset, split_labelled(dataset, 0))
    finally:
        print_table([dataset_title(dataset.tags), ""], lines, numeric=True)
        for note in dataset.notes:
            output.print(f"note: {note}")


def _what_was_read(dataset: Dataset) -> Iterator[tuple[str, str]]:
    if names := [file.name for file in dataset.files]:
        is_many = len(names) > _FILES_SHOWN
        yield "files", f"{names[0]} and {len(names) - 1:,} more" if is_many else ", ".join(names)
    yield from dataset.format.items()
    for role, name in dataset.columns.items():
        yield f"{role} column", name
    for name, count in dataset.statistics().items():
        yield name, f"{count:,}"
    for why, count in dataset.dropped.items():
        yield f"dropped: {why}", f"{count:,}"
    yield "key", dataset.key
    by_rows = dataset.split in ("last", "latest") and dataset.times is None
    yield "split", _SPLITS[dataset.split] + (", in the file's order" if by_rows else "")
    if dataset.default_validation in _VALIDATION:
        yield "validation", _VALIDATION[dataset.default_validation]


def _part_sizes(task: str, dataset: Dataset, split: Split) -> Iterator[tuple[str, str]]:
    train = split.selection.train
    sizes = {"training rows": len(train.interactions) + len(train.negatives or ())}
    for part in ("validation", "test"):
        counts = scored(dataset, split, part)
        sizes[f"{part} rows"] = counts.pairs
        sizes[f"{part} users"] = counts.users
        if counts.pairs < counts.of_pairs:
            sizes[f"{part} rows of new users or items, not scored"] = counts.of_pairs - counts.pairs
    sizes["users with no training positive"] = dropped_users(dataset, split)
    for name, count in sizes.items():
        yield f"{task}: {name}", f"{count:,}"
