"""Why a job failed, and whether the machine was at fault."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trainables.errors import Fault, describe_error

# torch raises most of these as a plain RuntimeError or AssertionError, so only the text tells.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|not enough memory|bad_alloc"
    r"|_STATUS_ALLOC_FAILED|_STATUS_INSUFFICIENT_RESOURCES"
)
_BROKEN_GPU = re.compile(
    r"AcceleratorError|(CUDA|HIP|cuDNN) (driver |unknown )?(error|initialization)"
    r"|not compiled with CUDA|No (CUDA|HIP) GPUs|NVIDIA driver|cudaGetDeviceCount"
    r"|CU(BLAS|SPARSE|SOLVER)_STATUS_|DeferredCudaCallError"
)
_BAD_INDEX_ON_GPU = "device-side assert"
OVER_TIME = "it ran for longer than its time limit"


@dataclass(frozen=True)
class Failure:
    """Why a job did not finish, in one line."""

    message: str
    transient: bool = False
    """The machine or the time limit was at fault, so the same job may work later."""

    @classmethod
    def of(cls, error: BaseException, users_files: Collection[Path] = ()) -> Self:
        """Describe an exception, naming the line of the user's files that it came through."""
        message = describe_error(error, users_files)
        from_outside = isinstance(error, OSError | Fault | ImportError | MemoryError)
        return cls(message, from_outside or blames_the_machine(message))

    @property
    def over_time(self) -> bool:
        """Whether the time limit ended the job."""
        return self.message.endswith(OVER_TIME)

    @property
    def out_of_memory(self) -> bool:
        """Whether more memory might have saved the job."""
        return bool(_OUT_OF_MEMORY.search(self.message))


def blames_the_machine(message: str) -> bool:
    """Tell from an error's text whether memory ran out or the GPU could not be used."""
    if _BAD_INDEX_ON_GPU in message:
        return False
    return bool(_OUT_OF_MEMORY.search(message) or _BROKEN_GPU.search(message))
