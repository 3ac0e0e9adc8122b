"""Builds what the tests need before they start: a compiler beside a lab host would starve it."""

from scripts.build import FLAVOURS
from scripts.common import command_line
from tests.lab import images, initramfs
from tests.sim.program import program

if __name__ == "__main__":
    with command_line():
        for flavour in FLAVOURS:
            images.xen(flavour)
        for tools in ("patched", "stock"):
            initramfs.dom0(tools)
        for flavour in (*FLAVOURS, "fixed"):
            program(flavour)
