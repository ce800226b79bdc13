"""What the package declares, and says, about the places where it runs."""

import tomllib

import pytest
from manual import ROOT
from packaging.requirements import Requirement

INTEL_MAC = {"sys_platform": "darwin", "platform_machine": "x86_64"}
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}


def allows(name, version, platform):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = map(Requirement, project["dependencies"] + extras["serve"] + extras["torch"])
    return all(
        version in each.specifier
        for each in declared
        if each.name == name and (each.marker is None or each.marker.evaluate(platform))
    )


@pytest.mark.parametrize(
    ("name", "version"),
    [("numba", "0.60.0"), ("requests", "2.32.4"), ("torch", "2.11.0"), ("fastapi", "0.115.0")],
)
def test_the_older_libraries_of_a_hosted_notebook_are_allowed(name, version):
    assert allows(name, version, LINUX)


def test_numba_is_capped_and_has_wheels_on_an_intel_mac():
    assert not allows("numba", "1.0", LINUX)
    assert allows("numba", "0.62.1", INTEL_MAC)
    assert not allows("numba", "0.63.0", INTEL_MAC)


def test_the_page_on_torch_says_what_differs_between_devices():
    page = " ".join((ROOT / "docs/torch.md").read_text().split())
    assert "register_buffer" in page
    assert "draws it differently on a CPU and on a GPU" in page
