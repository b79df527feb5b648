"""The names of encoders and losses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainables.encoders import Model
from trainables.encoders.closed_form.ease import EASE
from trainables.encoders.closed_form.item_knn import ItemKNN
from trainables.encoders.closed_form.popularity import Popularity
from trainables.encoders.collaborative.enmf import ENMF
from trainables.encoders.collaborative.lightgcn import LightGCN
from trainables.encoders.collaborative.lrgccf import LRGCCF
from trainables.encoders.collaborative.mf import MF
from trainables.encoders.collaborative.ngcf import NGCF
from trainables.encoders.knowledge.cg_kgr import CGKGR
from trainables.encoders.knowledge.ckan import CKAN
from trainables.encoders.knowledge.cke import CKE
from trainables.encoders.knowledge.kgat import KGAT
from trainables.encoders.knowledge.kgcn import KGCN
from trainables.encoders.knowledge.kgic import KGIC
from trainables.encoders.knowledge.kgin import KGIN
from trainables.encoders.knowledge.kgnn_ls import KGNNLS
from trainables.encoders.knowledge.per import PER
from trainables.encoders.knowledge.ripplenet import RippleNet
from trainables.errors import InputError, match_name
from trainables.losses import Loss
from trainables.losses.bpr import BPR
from trainables.losses.contrastive import Contrastive
from trainables.losses.cross_entropy import CrossEntropy
from trainables.losses.nncf import NNCF
from trainables.losses.softmax import MSCL, SampledSoftmax
from trainables.losses.whole_matrix import WeightedSquaredError
from trainables.method import plugins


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
    Part("ItemKNN", ItemKNN),
    Part("EASE", EASE),
    Part("MF", MF),
    Part("ENMF", ENMF),
    Part("NGCF", NGCF),
    Part("LR-GCCF", LRGCCF),
    Part("LightGCN", LightGCN, {"layer_weights": "mean"}),
    Part("pLightGCN", LightGCN, {"layer_weights": "learned"}),
    Part("sLightGCN", LightGCN, {"layer_weights": "last"}),
    Part("wLightGCN", LightGCN),
    Part("KGIC", KGIC),
    Part("CKE", CKE),
    Part("PER", PER),
    Part("RippleNet", RippleNet),
    Part("KGCN", KGCN),
    Part("KGNN-LS", KGNNLS),
    Part("KGAT", KGAT),
    Part("CKAN", CKAN),
    Part("KGIN", KGIN),
    Part("CG-KGR", CGKGR),
)
LOSSES = _by_name(
    Part("BPR", BPR),
    Part("CE", CrossEntropy),
    Part("CL", Contrastive, {"gamma": 0, "lambda": 0}),
    Part("WCL", Contrastive, {"lambda": 0}),
    Part("PCL", Contrastive, {"gamma": 0}),
    Part("RCL", Contrastive),
    Part("MSCL", MSCL),
    Part("SSM", SampledSoftmax),
    Part("NNCF", NNCF),
    Part("WSE", WeightedSquaredError),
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
