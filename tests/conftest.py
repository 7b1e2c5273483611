"""The options and fixtures of the end-to-end tests."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from harness.machine import Machine, Simulation
from tools import rocm


@dataclass(frozen=True)
class RoutedMachine(Machine):
    """Traces by the route that `--route` names, unless a test names its own."""

    route: str | None = None

    def start(self, *command, settings=None, **others):
        chosen = {"route": self.route} if self.route else {}
        return super().start(*command, settings={**chosen, **(settings or {})}, **others)


def pytest_addoption(parser):
    parser.addoption(
        "--rocm",
        metavar="PATH",
        help=f"use only this ROCm: an installation, or one of {', '.join(rocm.STACKS)}",
    )
    parser.addoption("--route", choices=["direct", "rocprofiler"], help="trace by this route")
    parser.addoption("--real-gpu", action="store_true", help="use this machine's GPUs")


def pytest_configure(config):
    if config.getoption("--real-gpu") and not rocm.gpu_architectures():
        raise pytest.UsageError("--real-gpu: this machine has no AMD GPU")
    stack = chosen_stack(config)
    if isinstance(stack, rocm.InstalledStack) and not stack.exists():
        raise pytest.UsageError(f"--rocm: there is no lib/libamdhip64.so in {stack.folder}")


def chosen_stack(config):
    if choice := config.getoption("--rocm"):
        return rocm.STACKS.get(choice) or rocm.InstalledStack(Path(choice).expanduser().resolve())
    return rocm.installed_stack() if config.getoption("--real-gpu") else None


def pytest_generate_tests(metafunc):
    if "each_stack" in metafunc.fixturenames:
        chosen = chosen_stack(metafunc.config)
        stacks = [chosen] if chosen else list(rocm.STACKS.values())
        metafunc.parametrize("each_stack", stacks, ids=lambda stack: stack.name, indirect=True)


@pytest.fixture
def host(request, tmp_path):
    """This machine as it is, with no simulated driver."""
    stack = chosen_stack(request.config) or rocm.DEFAULT
    with ExitStack() as cleanup:
        yield RoutedMachine(stack, None, tmp_path, cleanup, request.config.getoption("--route"))


@pytest.fixture
def machine(request, host):
    """The default stack on two simulated GPUs."""
    real = request.config.getoption("--real-gpu")
    return host if real else replace(host, simulation=Simulation())


@pytest.fixture
def each_stack(request, machine):
    """As `machine`, and the test runs once for each stack."""
    return machine.on(request.param)
