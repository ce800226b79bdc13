import pytest
from devices import TORCH_DEVICES
from kernel_inputs import splitting_backend
from lockstep import Lockstep, dense_graph, sparse_graph, weighted

from graphcf.backends import open_device

CASES = ["whole", "whole, plain", "few", "few, plain", "few, weighted, 3 threads"]


@pytest.fixture(params=CASES + [f"few, weighted, on {device}" for device in TORCH_DEVICES])
def agrees(request):
    """Holds a recipe to the equations, in batches that use whole tables or few of their rows."""
    case = request.param
    R, size = (dense_graph(), 30) if "whole" in case else (sparse_graph(), 4)
    backend = splitting_backend(3 if "threads" in case else 1, fused="plain" not in case)
    if " on " in case:
        backend = open_device(case.split()[-1])
        backend.padded_share = 1  # as a GPU treats a large table

    def check(model, **settings):
        edges = weighted(R) if "weighted" in case else R
        run = Lockstep(model, edges, backend, {"batch_size": size} | settings).check()
        assert (run.rows[0].users is None) == ("whole" in case)

    return check
