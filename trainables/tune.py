"""A job as a Ray Tune trainable."""

import os
from collections.abc import Mapping

import ray
import torch
from ray import tune

from trainables.worker.job import Job
from trainables.worker.shipping import Shipment


def train(
    config: dict[str, Job],
    data: Mapping[str, ray.ObjectRef],
    shipment: Shipment | None,
    environment: Mapping[str, str],
) -> None:
    """A job that raises says so in its last report, so that Tune retries only dead workers."""
    job = config["job"]
    os.environ.update(environment)
    # A trial without a GPU still sees every GPU, so ask Ray rather than torch.
    device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
    cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    torch.set_num_threads(max(1, int(cpus)))
    if failure := job.run(ray.get(data[job.work.data_hash]), device, tune.report, shipment):
        tune.report({"failure": failure})
