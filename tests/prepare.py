"""Builds what the tests need before they start: a compiler beside a lab host would starve it."""

from concurrent.futures import ThreadPoolExecutor

from scripts.build import FLAVOURS, unpack
from scripts.common import command_line
from tests.lab import images, initramfs, libvirtd
from tests.sim.program import program

if __name__ == "__main__":
    with command_line():
        for flavour in FLAVOURS:
            unpack(flavour)
        # Side by side, as each has stretches that use one core.
        with ThreadPoolExecutor() as pool:
            tools = pool.submit(lambda: [initramfs.dom0(each) for each in ("patched", "stock")])
            for flavour in FLAVOURS:
                images.xen(flavour)
            tools.result()
        for flavour in (*FLAVOURS, "fixed"):
            program(flavour)
        libvirtd.driver()
