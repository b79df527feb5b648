"""What the nodes have, and how much of it a job asks Ray for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from study.execution.resources import Resources
from trainables.errors import InputError
from trainables.worker.messages import Memory

WORKER = Memory(host=700e6)
"""A worker before it holds a model: Python, torch, numba and Ray."""
GPU_WORKER = Memory(host=2000e6, card=1000e6)
"""The same with CUDA's libraries and context."""

# Tune reuses a process only for an equal request, so requests come in few sizes.
_USUAL_BYTES = 2e9
_SIZES_TO_A_DOUBLING = 4
_CARD_SHARES = (0.125, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Node:
    """One machine of a Ray cluster."""

    id: str
    name: str
    cpus: float
    gpus: float
    memory: float


@dataclass(frozen=True)
class Request:
    """What Ray sets aside for one job."""

    cpus: float
    gpus: float = 0
    memory: float = 0

    def fits(self, node: Node) -> bool:
        """Tell whether the node could hold it, if idle."""
        return self.cpus <= node.cpus and self.gpus <= node.gpus and self.memory <= node.memory


@dataclass(frozen=True)
class Capacity:
    """The nodes that are up, and the user's options for them."""

    resources: Resources
    nodes: Sequence[Node]
    card_bytes: float = 0
    """The free memory of the smallest GPU. 0 if the jobs run on the CPU."""

    def check(self) -> None:
        """Refuse a request that no node can meet, on which Tune would wait for ever."""
        cpus, gpus = self.resources.cpus_per_trial, self.resources.gpus_per_trial
        if self.able_nodes(on_gpu=bool(gpus)):
            return
        asked, most = f"{cpus:g} CPU", f"{max(node.cpus for node in self.nodes):g} CPU"
        asked += f" and {gpus:g} GPU" if gpus else ""
        most += f" and {max(node.gpus for node in self.nodes):g} GPU"
        raise InputError(f"no node can run a trial of {asked}; the most on one is {most}")

    def able_nodes(self, on_gpu: bool = False) -> list[Node]:
        """Return the nodes that have the cores, and if asked a GPU, for one job."""
        least = Request(self.resources.cpus_per_trial, gpus=1 if on_gpu else 0)
        return [node for node in self.nodes if least.fits(node)]

    @property
    def slots(self) -> int:
        """How many jobs the cores allow at once."""
        return sum(self._slots(node) for node in self.nodes)

    def request(self, memory: Memory) -> Request:
        """Round a job's memory up to a request. One too large for any node gets the largest."""
        nodes = self.able_nodes(on_gpu=memory.card > 0)
        # Where memory is plentiful all jobs ask for the same, which still leaves no core idle.
        host = min([_USUAL_BYTES, *(node.memory // self._slots(node) for node in nodes)])
        if memory.host > host:
            host = _rounded_up(memory.host)
        largest = max((node.memory for node in nodes), default=_USUAL_BYTES)
        cpus = self.resources.cpus_per_trial
        return Request(cpus, self._card_share(memory.card), int(min(host, largest)))

    def has_room(self, requests: Iterable[Request]) -> bool:
        """Tell whether the nodes together hold these requests. Ray decides which goes where."""
        requests, nodes = list(requests), self.able_nodes()
        memory = sum(each.memory for each in requests) <= sum(node.memory for node in nodes)
        gpus = sum(each.gpus for each in requests) <= sum(node.gpus for node in nodes) + 1e-6
        return memory and gpus

    def _slots(self, node: Node) -> int:
        return int(node.cpus / self.resources.cpus_per_trial + 1e-6)

    def _card_share(self, needed: float) -> float:
        if not needed:
            return 0
        if self.resources.gpus_per_trial and math.isfinite(needed):
            return self.resources.gpus_per_trial
        return next((share for share in _CARD_SHARES if needed <= share * self.card_bytes), 1.0)


def _rounded_up(amount: float) -> float:
    if math.isinf(amount):
        return amount
    return 2 ** (math.ceil(math.log2(amount) * _SIZES_TO_A_DOUBLING) / _SIZES_TO_A_DOUBLING)
