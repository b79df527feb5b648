"""Typed settings: the base class of every part's `Config`, and the trainer's own."""

from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)


class Settings(BaseModel):
    """A frozen, validated group of settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
    )

    def inert(self) -> set[str]:
        """Settings that change nothing, given the others, and so stay out of a cell's key.

        A setting added after a release is listed here while it has the value that the code
        used before, so that stored cells keep their keys.
        """
        return set()

    def implied(self) -> dict[str, Any]:
        """Defaults that these settings call for in the method's other parts, by dotted key."""
        return {}

    @property
    def uses_order(self) -> bool:
        """Whether a model with these settings reads `data.ages`. Tables mark its row."""
        return False

    def effective(self) -> dict[str, Any]:
        """Return the settings that are not inert, as JSON values."""
        return self.model_dump(mode="json", by_alias=True, exclude=self.inert())


class EpochSettings(Settings):
    """The `train.*` settings of anything that has epochs, with or without a loss."""

    epochs: PositiveInt = 200
    """The cap on epochs, and the length of the learning-rate schedule."""
    patience: PositiveInt = 5
    """Stop after this many epochs without a better validation score."""
    watched_users: NonNegativeInt = 0
    """Compare epochs on this many users, or on all if 0. The chosen epoch is scored on all."""

    def inert(self) -> set[str]:
        return set() if self.watched_users else {"watched_users"}


class TrainSettings(EpochSettings):
    """The `train.*` settings of gradient steps: batches, the optimiser and regularisation."""

    patience_steps: NonNegativeInt = 300
    """But wait at least this many steps, so that short epochs do not stop a slow starter."""
    batch_size: PositiveInt = 2048
    """Pairs a step, or users for a loss over whole users."""
    block_size: NonNegativeInt = 0
    """Pairs that are one another's in-batch negatives; 0 means the whole batch."""
    lr: PositiveFloat = 1e-3
    """The learning rate."""
    layer_lr: NonNegativeFloat = 0
    """The learning rate of an encoder's weight matrices beside its table; 0 means `lr`."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` holds the learning rate for half of `epochs`, then lowers it to zero."""
    optimiser: Literal["adam", "adagrad"] = "adam"
    """The update rule."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """Adam's decay rate for the mean gradient."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """Its rate for the squared gradient. A run of few steps needs less, to forget its start."""
    accumulator: NonNegativeFloat = 0
    """Where Adagrad's sum of squared gradients starts."""
    l2: NonNegativeFloat = 1e-4
    """The strength of the L2 regularisation."""
    penalty: Literal["decay", "batch", "output"] = "decay"
    """On every parameter (weight decay), on the batch's table rows, or on its final vectors."""
    sampler: Literal["per_user", "one_pass"] = "one_pass"
    """An epoch draws equally many positives for each user, or visits each pair once."""
    negative_rows: Literal["fresh", "fixed"] = "fresh"
    """Negatives are drawn anew each epoch, or are labelled data's own label-0 training rows."""

    def inert(self) -> set[str]:
        inert = {
            "block_size": not 0 < self.block_size < self.batch_size,
            "layer_lr": self.layer_lr == 0,
            "penalty": self.l2 == 0,
            "negative_rows": self.negative_rows == "fresh",
            "beta1": self.optimiser != "adam" or self.beta1 == 0.9,
            "beta2": self.optimiser != "adam" or self.beta2 == 0.999,
            "accumulator": self.optimiser != "adagrad" or self.accumulator == 0,
        }
        return super().inert() | {name for name, is_inert in inert.items() if is_inert}


class TimeSettings(Settings):
    """The `time.*` settings, with which any method uses the order of its training pairs."""

    recency: float = Field(0, ge=0, le=100)
    """A pair counts for exp(-recency * age), where age runs from 1 down to 0 for the latest."""
    trend: float = Field(0, ge=0, le=4)
    """An item's scores are multiplied by this power of how recent its pairs are."""
    trend_recency: float = Field(20, gt=0, le=100)
    """How sharply the trend favours the latest pairs, on the scale of `recency`."""

    def inert(self) -> set[str]:
        unused = {"recency": self.recency, "trend": self.trend, "trend_recency": self.trend}
        return {name for name, value in unused.items() if not value}
