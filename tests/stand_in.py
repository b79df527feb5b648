"""A stand-in for a GPU, on which the code meant for CUDA runs with real numbers.

Its tensors are ordinary CPU tensors whose storage is marked. They say that they are on `cuda:0`,
and like CUDA's they refuse `.numpy()` and any operation with a CPU tensor. It cannot show the
speed, the rounding or the limits of CUDA's own kernels. Within a backward pass it refuses nothing,
since autograd makes tensors that it does not see; the tests on the meta device cover those.
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD = torch.device("cuda", 0)
_REFUSED = {Tensor.numpy, Tensor.__array__}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__, Tensor.index_put_, Tensor.index_put}
_MAY_MIX = {Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type}


def _holder(tensor):
    """Views share a storage, and so a device. A sparse tensor has none."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_on_card(tensor):
    return getattr(_holder(tensor), "is_on_card", False)


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors(each)]
    return []


def _marked(value):
    for tensor in _tensors(value):
        _holder(tensor).is_on_card = True
    return value


def _names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.is_on_card = _names_card(device)


class _StandIn(TorchFunctionMode):
    def __init__(self, in_backward=False):
        super().__init__()
        self.in_backward = in_backward

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = _tensors([args, list(kwargs.values())])
        on_card = self.in_backward or any(map(_is_on_card, tensors))
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._moved(func, args, kwargs)
        if on_card:
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
            if (name := getattr(getattr(func, "__self__", None), "__name__", None)) in answers:
                return answers[name]
            if func in _REFUSED:
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            if func in (Tensor.backward, torch.autograd.grad):
                return _marked(self._backward(func, args, kwargs))
        if kwargs.get("device") is not None and func is not torch._C._nn._parse_to:
            on_card, kwargs["device"] = _names_card(kwargs["device"]), "cpu"
            self._check_generator(kwargs, on_card)
            made = func(*args, **kwargs)
            if func in (torch.as_tensor, torch.asarray):  # these may share their argument's memory
                made = made.clone()
            return _marked(made) if on_card else made
        self._check_generator(kwargs, on_card)
        if func in _MAY_MIX or not on_card:
            return func(*args, **kwargs)
        self._check_mixing(func, args, tensors)
        return _marked(func(*args, **kwargs))

    def _check_mixing(self, func, args, tensors):
        if self.in_backward:
            return
        if func in _INDEXING and _is_on_card(args[0]):  # the indices may be anywhere
            tensors = (
                [] if func is Tensor.__setitem__ and isinstance(args[1], int | slice) else args[2:]
            )
        on_cpu = [each for each in _tensors(tensors) if each.dim() and not _is_on_card(each)]
        if on_cpu:
            raise RuntimeError(f"{func.__name__}: expected all tensors on one device, found two")

    def _check_generator(self, kwargs, on_card):
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "is_on_card", False) != on_card:
            raise RuntimeError("expected a generator on the tensor's device")

    def _moved(self, func, args, kwargs):
        tensor, *rest = args
        was_on_card = self.in_backward or _is_on_card(tensor)
        if func is not Tensor.to:
            to_card, dtype = func is Tensor.cuda, None
        elif rest and isinstance(rest[0], Tensor):
            to_card, dtype = self.in_backward or _is_on_card(rest[0]), rest[0].dtype
        else:
            options = {name: value for name, value in kwargs.items() if name != "copy"}
            device, dtype, *_ = torch._C._nn._parse_to(*rest, **options)
            to_card = was_on_card if device is None else _names_card(device)
        is_copy = to_card != was_on_card or kwargs.get("copy", False)
        moved = tensor.to(dtype or tensor.dtype, copy=is_copy)
        return _marked(moved) if to_card else moved

    def _backward(self, func, args, kwargs):
        """Run the engine itself, so that hand-written backward passes too see the card."""
        engine = torch.autograd._engine_run_backward

        def on_card(*arguments, **options):
            with _StandIn(in_backward=True):
                return engine(*arguments, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.autograd, "_engine_run_backward", on_card)
            return func(*args, **kwargs)


@contextmanager
def stand_in_gpu():
    """Within this, the machine seems to have one working card of 16 GB."""
    with pytest.MonkeyPatch.context() as patch, _StandIn():
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_name", lambda device=None: "stand-in")
        patch.setattr(torch.cuda, "mem_get_info", lambda device=None: (16 << 30, 16 << 30))
        patch.setattr(torch.cuda, "max_memory_allocated", lambda device=None: 0)
        patch.setattr(torch.cuda, "synchronize", lambda device=None: None)
        yield torch.device("cuda")
