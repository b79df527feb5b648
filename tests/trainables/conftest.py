import pytest
import torch

from tests.stand_in import stand_in_gpu


@pytest.fixture(params=["compiled", "portable", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each of the kernels' paths. `portable` is the code for a GPU, run on a stand-in for one."""
    if request.param == "portable":
        with stand_in_gpu() as card:
            yield card
    else:
        yield torch.device("cuda" if request.param == "cuda" else "cpu")
