"""The `data.` keys, which say how a dataset is split and what its rows train on."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt

from trainables.errors import validated
from trainables.settings import Settings


class DataSettings(Settings):
    """They hold for all methods of a table, so that the rows compare."""

    split_seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] | None = None
    """Pins the split, which otherwise follows the seed."""
    validation: Literal["latest", "random"] | None = None
    """Hold out each user's latest pairs, or random ones. By default, as the test pairs were."""
    fraction: float = Field(1, gt=0, le=1, strict=True)
    """Train on this share of the training pairs."""
    noise: float = Field(0, ge=0, le=1, strict=True)
    """Add false pairs: this share of the number of true ones."""

    def disturbance(self) -> dict[str, float]:
        """Return the keys that change the training pairs, if they do."""
        changed = self.model_dump(include={"fraction", "noise"}, exclude_defaults=True)
        return {f"data.{name}": value for name, value in changed.items()}


DATA_KEYS = [f"data.{name}" for name in DataSettings.model_fields]
SWEPT_DATA_KEYS = ["data.fraction", "data.noise"]
"""They leave the held-out pairs alone, so rows that differ in them still compare."""


def data_settings(values: Mapping[str, Any]) -> DataSettings:
    """Check the `data.` keys among `values`."""
    given = {key.removeprefix("data."): values[key] for key in DATA_KEYS if key in values}
    return validated("data", DataSettings, given)
