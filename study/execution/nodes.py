"""Asks a running Ray what its nodes have, and checks them before anything trains."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.execution.capacity import Node
from trainables.errors import InputError
from trainables.host.device import Card, try_every_card

T = TypeVar("T")
_SECONDS_TO_ANSWER = 300


def live_nodes() -> list[Node]:
    """Return the nodes that are up now."""
    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})",
            *(node["Resources"].get(name, 0) for name in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def try_cards(nodes: Sequence[Node]) -> Card | None:
    """Run a kernel on the nodes' GPUs. Return the smallest that works, or else why none does."""
    cards = _ask([node for node in nodes if node.gpus], try_every_card)
    working = [card for card in cards if not card.problem]
    return min(working or cards, key=lambda card: card.free_bytes, default=None)


def check_shared(results: Path, nodes: Sequence[Node]) -> None:
    """Refuse a results folder unless each node sees, and can write to, a new file in it."""

    def can_write(file: str) -> bool:
        return os.access(file, os.W_OK) and os.access(Path(file).parent, os.W_OK)

    with tempfile.NamedTemporaryFile(dir=results, prefix=".shared-") as probe:
        Path(probe.name).chmod(0o666)
        answers = _ask(nodes, can_write, probe.name)
    for node, is_shared in zip(nodes, answers, strict=True):
        if not is_shared:
            raise InputError(
                f"node {node.name} cannot write to {results}; the results folder must be a shared "
                "mount, at the same path on every node"
            )


def _ask(nodes: Sequence[Node], question: Callable[..., T], *arguments: Any) -> list[T]:
    """Call a function on each node, in a process that then ends and so lets go of the GPUs."""
    task = ray.remote(num_cpus=0, max_calls=1)(question)
    pending = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(*arguments)
        for node in nodes
    ]
    answers = []
    for node, answer in zip(nodes, pending, strict=True):
        try:
            answers.append(ray.get(answer, timeout=_SECONDS_TO_ANSWER))
        except ray.exceptions.RayError as error:
            raise InputError(f"node {node.name} does not answer: {type(error).__name__}") from error
    return answers
