import fcntl
from contextlib import ExitStack
from dataclasses import replace

import pytest

from scripts.common import BUILD
from tests.common.shapes import SHAPES
from tests.lab.host import PANIC, boot
from tests.lab.qemu import Machine

HOSTS_KEPT = 6


def pytest_addoption(parser):
    parser.addoption(
        "--stock",
        choices=("xen", "tools", "both"),
        help="run on stock Xen, stock tools or both, to see a test fail without the series",
    )


def pytest_collection_modifyitems(items):
    """A stress test that runs alone goes last, or a core would idle while it waits for an hour."""
    items.sort(key=lambda item: all(map(item.get_closest_marker, ("stress", "alone"))))


@pytest.fixture(autouse=True)
def cores(request):
    """A test marked `alone` waits for the others' turn to end, and keeps new ones out."""
    (BUILD / "locks").mkdir(parents=True, exist_ok=True)
    with (BUILD / "locks/queue").open("w") as queue, (BUILD / "locks/cores").open("w") as held:
        fcntl.flock(queue, fcntl.LOCK_EX)
        alone = request.node.get_closest_marker("alone")
        fcntl.flock(held, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@pytest.fixture(scope="session")
def booted():
    """Hosts that are clean and frozen, oldest first: a boot takes ten seconds."""
    hosts = {}
    yield hosts
    for stack, _ in hosts.values():
        stack.close()


@pytest.fixture
def lab(request, booted):
    """lab("crossed", sched="credit") is a host without guests, by default on the debug Xen.

    A test that changes more than guests passes reuse=False, and the host ends with it.
    """
    used = []
    stock = request.config.getoption("--stock")

    def get(shape="two-socket", reuse=True, xen="debug", **settings):
        machine = Machine(SHAPES.get(shape, shape), xen=xen, **settings)
        if stock in ("xen", "both"):
            machine = replace(machine, xen="stock")
        if stock in ("tools", "both"):
            machine = replace(machine, tools="stock")
        if machine in booted:
            stack, host = booted.pop(machine)
            host.freeze(False)
        else:
            stack = ExitStack()
            host = stack.enter_context(boot(machine))
        used.append((stack, host, reuse))
        return host

    failures = request.session.testsfailed
    yield get

    with ExitStack() as ending:
        for stack, _, _ in used:
            ending.push(stack)
        for stack, host, reuse in used:
            if not host.down:
                assert not PANIC.search(host.log), host.log
            if reuse and not host.down and failures == request.session.testsfailed:
                host.run("lab-reset")
                host.freeze(True)
                booted[host.machine] = (stack.pop_all(), host)
    while len(booted) > HOSTS_KEPT:
        booted.pop(next(iter(booted)))[0].close()


@pytest.fixture(params=["credit2", pytest.param("credit", marks=pytest.mark.slow)])
def sched(request):
    return request.param


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if (
        reporter
        and not hasattr(config, "workerinput")
        and not config.option.collectonly
        and not config.option.help
    ):
        passed, *bad = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {sum(bad)} failed")
