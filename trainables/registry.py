"""The names of encoders and losses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainables import plugins
from trainables.encoders import Model
from trainables.encoders.lightgcn import LightGCN
from trainables.encoders.lrgccf import LRGCCF
from trainables.encoders.mf import MF
from trainables.encoders.ngcf import NGCF
from trainables.encoders.popularity import Popularity
from trainables.errors import InputError, match_name
from trainables.losses import Loss
from trainables.losses.bpr import BPR
from trainables.losses.contrastive import Contrastive


@dataclass(frozen=True)
class Part:
    """A class, with the settings that its name stands for."""

    name: str
    cls: Any
    fixed: Mapping[str, Any] = field(default_factory=dict)
    source_hash: str | None = None

    @property
    def identity(self) -> list[str | int]:
        return [self.cls.__name__, self.source_hash or self.cls.revision]


def _by_name(*parts: Part) -> dict[str, Part]:
    return {part.name: part for part in parts}


ENCODERS = _by_name(
    Part("Popularity", Popularity),
    Part("MF", MF),
    Part("NGCF", NGCF),
    Part("LR-GCCF", LRGCCF),
    Part("LightGCN", LightGCN, {"layer_weights": "mean"}),
    Part("pLightGCN", LightGCN, {"layer_weights": "learned"}),
    Part("wLightGCN", LightGCN),
)
LOSSES = _by_name(
    Part("BPR", BPR),
    Part("CL", Contrastive, {"gamma": 0, "lambda": 0}),
    Part("WCL", Contrastive, {"lambda": 0}),
    Part("PCL", Contrastive, {"gamma": 0}),
    Part("RCL", Contrastive),
)


def find_encoder(name: str) -> Part:
    return _find("encoder", name, ENCODERS, Model)


def find_loss(name: str) -> Part:
    return _find("loss", name, LOSSES, Loss)


def _find(kind: str, name: str, built_in: Mapping[str, Part], base: type) -> Part:
    if not plugins.is_plugin(name):
        return built_in[match_name(kind, name, built_in)]
    cls, source_hash = plugins.load(name)
    if not issubclass(cls, base):
        raise InputError(f"{name} is no {kind}: it must derive from {base.__name__}")
    if missing := getattr(cls, "__abstractmethods__", None):
        raise InputError(f"{name} must define {', '.join(sorted(missing))}")
    return Part(cls.__name__, cls, source_hash=source_hash)
