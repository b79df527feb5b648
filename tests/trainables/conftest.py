import pytest
import torch


@pytest.fixture(params=["compiled", "portable", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Each of the kernels' paths. `portable` is what a GPU runs, on the CPU."""
    if request.param == "portable":
        monkeypatch.setattr("trainables.kernels.compiled", lambda tensor: False)
    return torch.device("cuda" if request.param == "cuda" else "cpu")
