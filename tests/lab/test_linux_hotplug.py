"""Real Linux guests."""

import pytest

from tests.lab import xl


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pv", "pvh"])
def test_linux_is_placed_and_a_hotplugged_vcpu_goes_home(lab, kind):
    host = lab("crossed", sched="credit", extras=("linux",))
    name = f"linux-{kind}"
    # As PVH, Debian 13's kernel cannot bring up a vCPU that it did not have at boot.
    host.run(f"xl create {name}.cfg vcpus=2 node_affinity=1")
    xl.wait_for_linux(host, name)
    assert list(xl.pages_by_node(host, name)) == [1]

    host.run(f"xl vcpu-set {name} 1")
    xl.wait_for("the vCPU to go", lambda: xl.vcpu_list(host, name)[1].cpu is None, timeout=60)
    host.run(f"xl node-affinity {name} 2; xl vcpu-set {name} 2")

    def at_home():
        vcpus = xl.vcpu_list(host, name)
        return all(vcpu.cpu in host.shape.cpus_of(2) for vcpu in vcpus)

    xl.wait_for("both vCPUs to run on node 2", at_home, timeout=60)
    assert xl.affinities(host, name) == {"all / all / 2"}
