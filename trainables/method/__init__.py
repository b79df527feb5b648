"""A method: an encoder, a loss and training settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from trainables.batch import BatchSpec
from trainables.data import TrainingData
from trainables.encoders import IterativeModel, TrainableModel, VectorModel
from trainables.errors import InputError, match_name, validated
from trainables.method.plugins import Plugin, is_plugin
from trainables.method.registry import Part, find_encoder, find_loss
from trainables.needs import Needs, Sizes
from trainables.settings import EpochSettings, Settings, TimeSettings, TrainSettings
from trainables.training.sampling import check_batches, steps_an_epoch

# In-batch losses stop after about a tenth of the epochs that sampled negatives need.
_USUAL_EPOCHS_IN_BATCH, _USUAL_EPOCHS = 15, 100


@dataclass(frozen=True)
class Method:
    """Holds only names, plain values and its plug-ins' text, so that any process can rebuild it.

    `Method("pLightGCN", "RCL", {"loss.tau": 0.1})` raises `InputError` if it cannot work.
    """

    encoder: str
    loss: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    sources: Mapping[str, Plugin] = field(default_factory=dict, compare=False, repr=False)
    """Each plug-in as it was when the method was made. Copies of the method share them."""

    def __post_init__(self) -> None:
        names = [name for name in (self.encoder, self.loss) if name and is_plugin(name)]
        sources = {name: self.sources.get(name) or Plugin.read(name) for name in names}
        object.__setattr__(self, "sources", sources)
        self._check()

    def _check(self) -> None:
        parts = self.parts
        model = parts["encoder"].cls
        takes_steps = issubclass(model, TrainableModel)
        if takes_steps and self.loss is None:
            raise InputError(f"{self.name} needs a loss, as in {self.name}+BPR")
        if not takes_steps and self.loss is not None:
            raise InputError(f"{parts['encoder'].name} takes no gradient steps, so it has no loss")
        settings = self.effective_settings()
        if "time.recency" in settings and not self.takes_weights:
            raise InputError(f"{self.name} cannot weight its pairs, so it takes no time.recency")
        if not takes_steps:
            return
        if parts["loss"].cls.needs_vectors and not issubclass(model, VectorModel):
            raise InputError(f"{self.name}: the loss needs vectors; the model only scores pairs")
        if settings.get("train.penalty", "decay") not in model.penalties:
            raise InputError(f"{self.name} takes train.penalty={' or '.join(model.penalties)}")

    @property
    def parts(self) -> dict[str, Part]:
        """The `encoder` and, if there is one, the `loss`."""
        parts = {"encoder": find_encoder(self.sources.get(self.encoder, self.encoder))}
        if self.loss is not None:
            parts["loss"] = find_loss(self.sources.get(self.loss, self.loss))
        return parts

    @property
    def name(self) -> str:
        """What tables call it, such as `MF-BPR`."""
        return "-".join(part.name for part in self.parts.values())

    @property
    def reference(self) -> str:
        """What a study file calls it, such as `MF+hinge.py:Hinge`."""
        return self.encoder if self.loss is None else f"{self.encoder}+{self.loss}"

    @property
    def has_epochs(self) -> bool:
        """Whether it learns epoch by epoch, by gradient steps or in a way of its own."""
        return self.loss is not None or issubclass(self.parts["encoder"].cls, IterativeModel)

    @property
    def members(self) -> list["Method"]:
        """The methods that it blends, if it is a blend."""
        return self.configs()["encoder"].methods if self.encoder.lower() == "blend" else []

    @property
    def needs_graph(self) -> bool:
        """Whether it reads the knowledge graph."""
        return any(each.parts["encoder"].cls.needs_graph for each in [self, *self.members])

    @property
    def uses_order(self) -> bool:
        """Whether it reads the ages of the training pairs."""
        configs = self.configs()
        return bool(configs["time"].effective()) or configs["encoder"].uses_order

    @property
    def takes_weights(self) -> bool:
        """Whether recency weights reach it, through the sampler or through its own fit."""
        draws_pairs = self.loss is not None and self.batch_spec().kind != "users"
        return draws_pairs or getattr(self.parts["encoder"].cls, "takes_weights", False)

    @property
    def uses_gpu(self) -> bool:
        """Whether it would use a GPU if it were given one."""
        return any(each.parts["encoder"].cls.uses_gpu for each in self.members or [self])

    @property
    def fixed(self) -> dict[str, Any]:
        """The settings that the method's name stands for, or that leave its model no choice."""
        parts = self.parts
        fixed = _dotted({section: part.fixed for section, part in parts.items()})
        penalties: tuple[str, ...] = getattr(parts["encoder"].cls, "penalties", ())
        if len(penalties) == 1:
            fixed["train.penalty"] = penalties[0]
        return fixed

    @property
    def sections(self) -> dict[str, type[Settings]]:
        """The class of the settings under each of `encoder.`, `loss.`, `train.` and `time.`."""
        sections = {section: part.cls.Config for section, part in self.parts.items()}
        if self.has_epochs:
            sections["train"] = TrainSettings if self.loss else EpochSettings
        return sections | {"time": TimeSettings}

    @property
    def keys(self) -> list[str]:
        """The dotted name of each setting."""
        return [
            f"{section}.{info.alias or name}"
            for section, config in self.sections.items()
            for name, info in config.model_fields.items()
        ]

    @property
    def plugin_files(self) -> list[Path]:
        """The user's files that it runs, for pointing at a line when it fails."""
        return [file for plugin in self.sources.values() for file in plugin.files]

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with these settings, by dotted key, in place of its own."""
        return replace(self, overrides={**self.overrides, **values})

    def why_not_portable(self) -> str | None:
        """Say why its model could not be exported, or return None if it could."""
        return self.parts["encoder"].cls.why_not_portable(self.configs()["encoder"])

    def configs(self) -> dict[str, Any]:
        """Return the checked settings of each section."""
        keys, sections, fixed = self.keys, self.sections, self.fixed
        values: dict[str, dict[str, Any]] = {section: {} for section in sections}
        for key, value in [*self.overrides.items(), *fixed.items()]:
            section, name = match_name("key", key, keys).split(".", 1)
            values[section][name] = value
        if "loss" in sections:
            loss = validated("loss", sections["loss"], values["loss"])
            for key, value in loss.implied().items():
                section, name = key.split(".", 1)
                if key in keys:
                    values[section].setdefault(name, value)
        configs = {
            section: validated(section, config, values[section])
            for section, config in sections.items()
        }
        for key, value in fixed.items():
            if self.overrides.get(key, value) != value:
                raise InputError(f"{key} is {value} in {self.name} by definition")
        return configs

    def settings(self) -> dict[str, Any]:
        """Return every setting by its dotted key."""
        configs = self.configs().items()
        return _dotted({section: config.model_dump(by_alias=True) for section, config in configs})

    def effective_settings(self) -> dict[str, Any]:
        """Return the settings that change the method's numbers."""
        settings = _dotted({name: config.effective() for name, config in self.configs().items()})
        if "train.block_size" in settings and not self.batch_spec().in_batch:
            del settings["train.block_size"]
        return settings

    def identity(self) -> dict[str, Any]:
        """Return all that decides the method's numbers, and nothing else."""
        code: dict[str, Any] = {section: part.identity for section, part in self.parts.items()}
        if members := self.members:
            code["members"] = [member.identity() for member in members]
        return {"code": code, "settings": self.effective_settings()}

    def batch_spec(self) -> BatchSpec:
        """Return the batch that the loss needs. A method without one has no in-batch negatives."""
        if self.loss is None:
            return BatchSpec(in_batch=False)
        return self.parts["loss"].cls.batch_spec(self.configs()["loss"])

    def check_batches(self, data: TrainingData) -> None:
        """Raise `InputError` if the loss's batches cannot be drawn from this data."""
        if self.loss is not None:
            check_batches(self.batch_spec(), self.configs()["train"], data)

    def steps_an_epoch(self, data: TrainingData) -> int:
        """Count an epoch's gradient steps. An epoch without a loss counts as one."""
        if self.loss is None:
            return 1
        return steps_an_epoch(self.batch_spec(), self.configs()["train"], data)

    def needs(self, data: TrainingData) -> Needs:
        """Estimate the seconds of one stage on one core, and its peak memory."""
        if members := self.members:  # they train one after another, and are then all held
            return sum((member.needs(data) for member in members), Needs())
        configs, sizes, parts = self.configs(), Sizes.of(data), self.parts
        needs = parts["encoder"].cls.needs(configs["encoder"], sizes)
        if self.loss is not None:
            needs += parts["loss"].cls.needs(configs["loss"], configs["train"], sizes)
        epochs, steps = self._expected_epochs(), self.steps_an_epoch(data)
        return Needs(needs.total_seconds(epochs, steps, sizes.pairs), needs.memory)

    def _expected_epochs(self) -> int:
        settings = self.settings()
        cap = settings.get("train.epochs", 0)
        if settings.get("train.schedule") == "linear":  # it improves until the schedule ends
            return cap
        return min(cap, _USUAL_EPOCHS_IN_BATCH if self.batch_spec().in_batch else _USUAL_EPOCHS)


def _dotted(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        f"{section}.{name}": value
        for section, values in sections.items()
        for name, value in values.items()
    }
