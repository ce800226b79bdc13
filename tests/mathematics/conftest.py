import pytest
import torch
from kernel_inputs import splitting_backend
from lockstep import Lockstep, dense_graph, sparse_graph, weighted


@pytest.fixture(autouse=True, scope="module")
def _one_torch_thread():
    """On matrices this small, more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["whole", "whole, plain", "few", "few, plain", "few, weighted, 3 threads"])
def agrees(request):
    """Holds a recipe to the equations, in batches that use whole tables or few of their rows."""
    case = request.param
    R, size = (dense_graph(), 30) if "whole" in case else (sparse_graph(), 4)
    backend = splitting_backend(3 if "threads" in case else 1, fused="plain" not in case)

    def check(model, **settings):
        edges = weighted(R) if "weighted" in case else R
        run = Lockstep(model, edges, backend, {"batch_size": size} | settings).check()
        assert (run.rows[0].users is None) == ("whole" in case)

    return check
