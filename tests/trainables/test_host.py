"""The limits, the memory and the GPU of machines that this one is not."""

import os
import time

import numpy as np
import pytest
import torch

from trainables.errors import InputError
from trainables.host import device, limits, memory
from trainables.host.device import CPU, GPU, Card, choose_device
from trainables.worker import fitness
from trainables.worker.failure import Failure

SLURM = {
    "version 2": {
        "self": "0::/slurm/job_7/step_0",
        "slurm/memory.max": "max",
        "slurm/job_7/memory.max": "500000000",
        "slurm/job_7/memory.stat": "anon 100000000\nfile 300000000",
        "slurm/job_7/cpu.max": "350000 100000",
        "slurm/job_7/step_0/cpu.max": "max 100000",
    },
    "version 1": {
        "self": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n0::/",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/slurm/job_7/memory.limit_in_bytes": "500000000",
        "memory/slurm/job_7/memory.stat": "total_cache 300000000\ntotal_rss 100000000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/slurm/job_7/cpu.cfs_quota_us": "350000",
        "cpu/slurm/job_7/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("version", SLURM)
def test_the_limits_of_a_nested_control_group_count(version, tmp_path, monkeypatch):
    for name, text in SLURM[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(128), raising=False)
    assert (limits.total_bytes(), memory.available_bytes()) == (500_000_000, 400_000_000)
    assert limits.usable_cpus() == 3
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {5, 6})
    assert limits.usable_cpus() == 2


@pytest.mark.slow
def test_a_machine_without_proc_or_affinity_has_limits_and_peaks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "none")
    monkeypatch.setattr(memory, "PROCESS", tmp_path / "none")
    monkeypatch.setattr(memory, "_meter", memory._Meter())
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert limits.usable_cpus() == os.cpu_count()
    assert 0 < limits.available_bytes() < limits.total_bytes()

    memory.forget_peak_memory()
    before = memory.peak_memory_mb()
    block = np.ones(300 << 20, np.uint8)
    time.sleep(0.3)
    del block
    assert memory.peak_memory_mb() > before + 250
    memory.forget_peak_memory()
    assert memory.peak_memory_mb() < before + 50


def test_a_card_that_torch_has_no_kernels_for_is_not_used(monkeypatch):
    def no_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, consider")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    card, said = device.try_own_card(), []
    assert choose_device(card, required=False, say=said.append) == CPU
    assert said == [
        "training on the CPU, since torch cannot use the GPU: "
        "CUDA error: no kernel image is available"
    ]
    with pytest.raises(InputError, match="no kernel image"):
        choose_device(card, required=True, say=pytest.fail)


def test_a_working_card_is_used_and_a_missing_one_is_not_mentioned():
    assert choose_device(Card(free_bytes=10**9), required=False, say=pytest.fail) == GPU
    assert choose_device(None, required=False, say=pytest.fail) == CPU
    with pytest.raises(InputError, match="there is none"):
        choose_device(None, required=True, say=pytest.fail)


def test_a_worker_whose_cuda_context_is_broken_is_worn_out(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(fitness, "try_card", lambda: Card("device-side assert triggered"))
    assert fitness.is_worn_out(GPU)


@pytest.mark.parametrize(
    ("error", "transient", "out_of_memory"),
    [
        (AssertionError("Torch not compiled with CUDA enabled"), True, False),
        (RuntimeError("Found no NVIDIA driver on your system."), True, False),
        (RuntimeError("The NVIDIA driver on your system is too old (found 12020)."), True, False),
        (RuntimeError("No CUDA GPUs are available"), True, False),
        (RuntimeError("CUDA unknown error - this may be due to"), True, False),
        (RuntimeError("CUDA error: no kernel image is available for execution"), True, False),
        (RuntimeError("CUDA error: out of memory"), True, True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"), True, True),
        (MemoryError(), True, True),
        (OSError(28, "No space left on device"), True, False),
        (RuntimeError("CUDA error: device-side assert triggered"), False, False),
        (RuntimeError("Expected all tensors to be on the same device, cuda:0"), False, False),
        (SystemExit(), False, False),
    ],
)
def test_a_fault_of_the_machine_is_told_from_one_of_the_method(error, transient, out_of_memory):
    failure = Failure.of(error)
    assert (failure.transient, failure.out_of_memory) == (transient, out_of_memory)


def test_torchs_own_failure_to_allocate_is_the_machines():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**50)
    assert Failure.of(raised.value).transient and Failure.of(raised.value).out_of_memory
