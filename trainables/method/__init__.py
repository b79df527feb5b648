"""A method: an encoder, a loss and training settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from trainables.encoders import TrainableModel, VectorModel
from trainables.errors import InputError, match_name
from trainables.method.plugins import Source, is_plugin
from trainables.method.registry import Part, find_encoder, find_loss
from trainables.settings import Settings, TrainSettings


@dataclass(frozen=True)
class Method:
    """Holds only names and plain values, so that any process can rebuild it.

    `Method("pLightGCN", "RCL", {"loss.tau": 0.1})` raises `InputError` if it cannot work.
    """

    encoder: str
    loss: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parts = self.parts
        trains = issubclass(parts["encoder"].cls, TrainableModel)
        if trains and self.loss is None:
            raise InputError(f"{self.name} needs a loss, as in {self.name}+BPR")
        if not trains and self.loss is not None:
            raise InputError(f"{parts['encoder'].name} takes no gradient steps, so it has no loss")
        settings = self.effective_settings()
        if not trains:
            return
        model, penalty = parts["encoder"].cls, settings.get("train.penalty", "decay")
        if parts["loss"].cls.needs_vectors and not issubclass(model, VectorModel):
            raise InputError(f"{self.name}: the loss needs vectors; the model only scores pairs")
        if penalty not in model.penalties:
            raise InputError(f"{self.name} takes train.penalty={' or '.join(model.penalties)}")

    @property
    def parts(self) -> dict[str, Part]:
        parts = {"encoder": find_encoder(self.encoder)}
        return parts if self.loss is None else parts | {"loss": find_loss(self.loss)}

    @property
    def name(self) -> str:
        return "-".join(part.name for part in self.parts.values())

    @property
    def fixed(self) -> dict[str, Any]:
        """The settings that the method's name stands for."""
        parts = self.parts
        fixed = _dotted({section: part.fixed for section, part in parts.items()})
        penalty, *others = getattr(parts["encoder"].cls, "penalties", [None, None])
        return fixed if others else fixed | {"train.penalty": penalty}

    @property
    def sections(self) -> dict[str, type[Settings]]:
        sections = {section: part.cls.Config for section, part in self.parts.items()}
        return sections if self.loss is None else sections | {"train": TrainSettings}

    @property
    def keys(self) -> list[str]:
        return [
            f"{section}.{info.alias or name}"
            for section, config in self.sections.items()
            for name, info in config.model_fields.items()
        ]

    @property
    def plugins(self) -> list[Source]:
        return [Source.of(name) for name in (self.encoder, self.loss) if name and is_plugin(name)]

    @property
    def plugin_files(self) -> list[Path]:
        return [file for source in self.plugins for file in source.files()]

    @property
    def needs_graph(self) -> bool:
        return self.parts["encoder"].cls.needs_graph

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        return replace(self, overrides={**self.overrides, **values})

    def configs(self) -> dict[str, Any]:
        keys, sections = self.keys, self.sections
        values: dict[str, dict[str, Any]] = {section: {} for section in sections}
        for key, value in [*self.overrides.items(), *self.fixed.items()]:
            section, name = match_name("key", key, keys).split(".", 1)
            values[section][name] = value
        if "loss" in sections:
            loss = _validated("loss", sections["loss"], values["loss"])
            for key, value in loss.implied().items():
                section, name = key.split(".", 1)
                if key in keys:
                    values[section].setdefault(name, value)
        configs = {
            section: _validated(section, config, values[section])
            for section, config in sections.items()
        }
        for key, value in self.fixed.items():
            if self.overrides.get(key, value) != value:
                raise InputError(f"{key} is {value} in {self.name} by definition")
        return configs

    def settings(self) -> dict[str, Any]:
        configs = self.configs().items()
        return _dotted({section: config.model_dump(by_alias=True) for section, config in configs})

    def effective_settings(self) -> dict[str, Any]:
        return _dotted({section: config.effective() for section, config in self.configs().items()})

    def identity(self) -> dict[str, Any]:
        """All that decides the method's numbers, and nothing else."""
        code = {section: part.identity for section, part in self.parts.items()}
        return {"code": code, "settings": self.effective_settings()}


def _dotted(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        f"{section}.{name}": value
        for section, values in sections.items()
        for name, value in values.items()
    }


def _validated(section: str, config: type[Settings], values: Mapping[str, Any]) -> Settings:
    try:
        return config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{section}.{first['loc'][0]} = {first['input']!r}" if first["loc"] else section
        raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from error
