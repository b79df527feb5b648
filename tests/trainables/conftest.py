import pytest
import torch

_NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["compiled", "portable", pytest.param("cuda", marks=_NO_GPU)])
def device(request, monkeypatch):
    """Each of the kernels' paths. `portable` is what a GPU runs, on the CPU."""
    if request.param == "portable":
        monkeypatch.setattr("trainables.kernels.compiled", lambda tensor: False)
    return torch.device("cuda" if request.param == "cuda" else "cpu")
