"""The names of encoders and losses. A new built-in part takes one line here."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trainables.encoders import Model
from trainables.errors import InputError, match_name
from trainables.losses import Loss
from trainables.method.plugins import Plugin, is_plugin


@dataclass(frozen=True)
class Part:
    """An encoder's or a loss's class, with the settings that its name stands for."""

    name: str
    source: str | type
    """The class, or for a built-in one its `module:Class` within `trainables`."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    source_hash: str | None = None
    """The hash of a plug-in's code."""

    @cached_property
    def cls(self) -> Any:
        """The class. A built-in one is imported when it is first needed."""
        if isinstance(self.source, str):
            return pkgutil.resolve_name(f"trainables.{self.source}")
        return self.source

    @property
    def identity(self) -> list[str | int]:
        """What stands for the code in a key: its own version, then its built-in bases' versions.

        A base at revision 1 is left out, so a key changes only when a revision is raised.
        """
        bases = [base for base in self.cls.__mro__[1:] if base.__module__.startswith("trainables.")]
        raised = [f"{base.__name__} {_revision(base)}" for base in bases if _revision(base) > 1]
        return [self.cls.__name__, self.source_hash or _revision(self.cls), *raised]


def _revision(cls: type) -> int:
    """Return the revision that this very class states, and not one that it inherits."""
    return vars(cls).get("revision", 1)


def _by_name(*parts: Part) -> dict[str, Part]:
    return {part.name: part for part in parts}


ENCODERS = _by_name(
    Part("Popularity", "encoders.closed_form.popularity:Popularity"),
    Part("RecentPopularity", "encoders.closed_form.popularity:RecentPopularity"),
    Part("ItemKNN", "encoders.closed_form.item_knn:ItemKNN"),
    Part("EASE", "encoders.closed_form.ease:EASE"),
    Part("EDLAE", "encoders.closed_form.ease:EDLAE"),
    Part("DAN", "encoders.closed_form.ease:DAN"),
    Part("RP3beta", "encoders.closed_form.rp3beta:RP3beta"),
    Part("GF-CF", "encoders.closed_form.gfcf:GFCF"),
    Part("BSPM", "encoders.closed_form.bspm:BSPM"),
    Part("ChebyCF", "encoders.closed_form.chebycf:ChebyCF"),
    Part("iALS", "encoders.collaborative.ials:IALS"),
    Part("Mult-VAE", "encoders.collaborative.mult_vae:MultVAE"),
    Part("MF", "encoders.collaborative.mf:MF"),
    Part("ENMF", "encoders.collaborative.enmf:ENMF"),
    Part("NGCF", "encoders.collaborative.ngcf:NGCF"),
    Part("LR-GCCF", "encoders.collaborative.lrgccf:LRGCCF"),
    Part("LightGCN", "encoders.collaborative.lightgcn:LightGCN", {"layer_weights": "mean"}),
    Part("pLightGCN", "encoders.collaborative.lightgcn:LightGCN", {"layer_weights": "learned"}),
    Part("sLightGCN", "encoders.collaborative.lightgcn:LightGCN", {"layer_weights": "last"}),
    Part("wLightGCN", "encoders.collaborative.lightgcn:LightGCN"),
    Part("LightGCN++", "encoders.collaborative.lightgcn_plus:LightGCNPlus"),
    Part("SGL", "encoders.self_supervised.sgl:SGL"),
    Part("SimGCL", "encoders.self_supervised.simgcl:SimGCL"),
    Part("XSimGCL", "encoders.self_supervised.xsimgcl:XSimGCL"),
    Part("NCL", "encoders.self_supervised.ncl:NCL"),
    Part("LightGCL", "encoders.self_supervised.lightgcl:LightGCL"),
    Part("EGCF", "encoders.self_supervised.egcf:EGCF"),
    Part("Blend", "blend.model:Blend"),
    Part("KGIC", "encoders.knowledge.kgic:KGIC"),
    Part("CKE", "encoders.knowledge.cke:CKE"),
    Part("PER", "encoders.knowledge.per:PER"),
    Part("RippleNet", "encoders.knowledge.ripplenet:RippleNet"),
    Part("KGCN", "encoders.knowledge.kgcn:KGCN"),
    Part("KGNN-LS", "encoders.knowledge.kgnn_ls:KGNNLS"),
    Part("KGAT", "encoders.knowledge.kgat:KGAT"),
    Part("CKAN", "encoders.knowledge.ckan:CKAN"),
    Part("KGIN", "encoders.knowledge.kgin:KGIN"),
    Part("CG-KGR", "encoders.knowledge.cg_kgr:CGKGR"),
)
LOSSES = _by_name(
    Part("BPR", "losses.bpr:BPR"),
    Part("CE", "losses.cross_entropy:CrossEntropy"),
    Part("CL", "losses.contrastive:Contrastive", {"gamma": 0, "lambda": 0}),
    Part("WCL", "losses.contrastive:Contrastive", {"lambda": 0}),
    Part("PCL", "losses.contrastive:Contrastive", {"gamma": 0}),
    Part("RCL", "losses.contrastive:Contrastive"),
    Part("MSCL", "losses.softmax:MSCL"),
    Part("SSM", "losses.softmax:SampledSoftmax"),
    Part("NNCF", "losses.nncf:NNCF"),
    Part("WSE", "losses.whole_matrix:WeightedSquaredError"),
    Part("BSL", "losses.bsl:BSL"),
    Part("DirectAU", "losses.direct_au:DirectAU"),
    Part("CCL", "losses.ccl:CCL"),
    Part("PSL", "losses.psl:PSL"),
    Part("SL@K", "losses.sl_at_k:SoftmaxAtK"),
)


def find_encoder(name: str | Plugin) -> Part:
    """Return the built-in encoder of this name, or load a plug-in."""
    return _find("encoder", name, ENCODERS, Model)


def find_loss(name: str | Plugin) -> Part:
    """Return the built-in loss of this name, or load a plug-in."""
    return _find("loss", name, LOSSES, Loss)


def _find(kind: str, name: str | Plugin, built_in: Mapping[str, Part], base: type) -> Part:
    if isinstance(name, str) and not is_plugin(name):
        return built_in[match_name(kind, name, built_in)]
    plugin = Plugin.read(name) if isinstance(name, str) else name
    cls, shown = plugin.load(), f"{plugin.source.file.name}:{plugin.class_name}"
    if not issubclass(cls, base):
        raise InputError(f"{shown} is no {kind}: it must derive from {base.__name__}")
    if missing := getattr(cls, "__abstractmethods__", None):
        raise InputError(f"{shown} must define {', '.join(sorted(missing))}")
    return Part(cls.__name__, cls, source_hash=plugin.revision)
