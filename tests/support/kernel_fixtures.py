import pytest
from kernel_inputs import WIDTHS, Inputs, splitting_backend


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def backend(request):
    return splitting_backend(request.param)


@pytest.fixture(params=[(1, True), (3, True), (1, False)], ids=["fused", "fused on 3", "plain"])
def either(request):
    """A fusable operation must match its twin with the kernel and without."""
    return splitting_backend(*request.param)


@pytest.fixture(params=WIDTHS)
def width(request):
    return request.param


@pytest.fixture
def draw():
    inputs = Inputs()
    yield inputs
    assert inputs.fences_stand(), "a kernel wrote outside its table"
