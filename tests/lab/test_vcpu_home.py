"""The hypervisor: an explicit node affinity is the home of a domain's vCPUs."""

import re

import pytest

from tests.lab import xl

SCHEDULERS = ("credit", "credit2", pytest.param("null", marks=pytest.mark.slow))


def ran_on(host, guest, *nodes, vcpu=None):
    return xl.settled(host).of(guest, vcpu).ran_on(*nodes)


def new_pool(host, name, cpus, sched):
    host.run(f"xl cpupool-cpu-remove Pool-0 {cpus}")
    host.run(f"""xl cpupool-create 'name="{name}"' 'sched="{sched}"' 'cpus="{cpus}"'""")


@pytest.mark.parametrize("sched", SCHEDULERS)
class TestEachScheduler:
    def test_vcpus_follow_a_change_and_memory_stays(self, lab, sched):
        host = lab("crossed", sched=sched)
        xl.create(host, 1, node_affinity=1, vcpus=1)
        assert xl.settled(host).of(1).local > 0.9

        host.run("xl node-affinity g1 2")

        work = xl.settled(host).of(1)
        assert work.ran_on(2) > 0.9
        assert work.pages_on(1) == 1
        assert xl.affinities(host, "g1") == {"all / all / 2"}

    def test_soft_affinity_comes_first_unless_it_says_nothing(self, lab, sched):
        host = lab("crossed", sched=sched)
        xl.create(host, 1, node_affinity=1, vcpus=1)

        host.run("xl vcpu-pin g1 0 - 4-5")
        assert ran_on(host, 1, 2) > 0.9
        assert xl.affinities(host, "g1") == {"all / 4-5 / 1"}

        host.run("xl vcpu-pin g1 0 2-3,6-7 4-5")  # none of it is allowed
        assert ran_on(host, 1, 1) > 0.9

        host.run("xl vcpu-pin g1 0 4-5 all; xl vcpu-pin g1 0 2-5 2-7")  # all that is allowed
        assert ran_on(host, 1, 1) > 0.9

    def test_pinning_wins_and_unpinning_restores_the_home(self, lab, sched):
        host = lab("crossed", sched=sched)
        xl.create(host, 1, node_affinity=1, vcpus=1)

        host.run("xl vcpu-pin g1 0 4-5")
        assert ran_on(host, 1, 2) == 1

        host.run("xl vcpu-pin g1 0 all")
        assert ran_on(host, 1, 1) > 0.9

    def test_the_home_survives_a_pool_without_it(self, lab, sched):
        host = lab("crossed", sched=sched, reuse=False)
        xl.create(host, 1, node_affinity=1, vcpus=1)
        new_pool(host, "other", "4-7", sched)

        host.run("xl cpupool-migrate g1 other")
        assert ran_on(host, 1, 2, 3) == 1

        warning = host.attempt("xl node-affinity g1 1")
        assert warning.status == 0
        assert "cpupool has no CPU on those nodes" in warning.err

        host.run("xl cpupool-migrate g1 Pool-0")
        assert ran_on(host, 1, 1) > 0.9
        assert xl.affinities(host, "g1") == {"all / all / 1"}


@pytest.mark.parametrize("sched", ["credit", "credit2"])
@pytest.mark.slow
def test_the_home_cpus_can_be_taken_away_and_given_back(lab, sched):
    host = lab("crossed", sched=sched, reuse=False)
    xl.create(host, 1, node_affinity=1, vcpus=1)

    host.run("xl cpupool-cpu-remove Pool-0 2; xen-hptool cpu-offline 3")
    assert ran_on(host, 1, 0, 2, 3) == 1
    assert xl.affinities(host, "g1") == {"all / all / 1"}

    host.run("xen-hptool cpu-online 3")
    assert xl.settled(host).of(1).by("cpu").most_common(1)[0][0] == 3


@pytest.mark.slow
def test_a_cpu_that_could_not_go_offline_can_still_change_pool(lab):
    host = lab("crossed", reuse=False)
    host.run("""xl cpupool-cpu-remove Pool-0 3; xl cpupool-create 'name="p"' 'cpus="3"'""")
    assert host.attempt("xen-hptool cpu-offline 3").status

    host.run("xl cpupool-cpu-remove p 3; xl cpupool-cpu-add Pool-0 3")

    assert re.search(r"Pool-0 +8 ", host.run("xl cpupool-list"))


@pytest.mark.slow
def test_a_guest_that_never_ran_leaves_null_without_taking_anothers_cpu(lab):
    host = lab("crossed", reuse=False)
    new_pool(host, "p", 3, "null")
    xl.create(host, 1, pool="p", vcpus=1)
    xl.create(host, 2, flags="-p", pool="p", vcpus=1)

    host.run("xl destroy g2; xl pause g1; xl unpause g1")

    assert xl.settled(host).of(1).total > 100


def test_a_derived_node_affinity_is_no_home(lab):
    host = lab("crossed", sched="credit")
    xl.create(host, 1, node_affinity="all", vcpus=1)
    host.run("xl vcpu-pin g1 0 2-3")
    assert xl.affinities(host, "g1") == {"2-3 / all / 1"}

    host.run("xl vcpu-pin g1 0 all")

    assert xl.affinities(host, "g1") == {"all / all / all"}
    assert host.run("xl node-affinity g1").split()[-2:] == ["no", "all"]


def test_the_boot_option_leaves_scheduling_to_soft_affinity(lab):
    host = lab(sched="credit", xen_arguments="sched-numa=0")
    xl.create(host, 1, node_affinity=1)

    assert xl.affinities(host, "g1") == {"all / 4-7 / 1"}
    explicit, scheduled = host.run("labctl figures $(xl domid g1) 0 0 2").split()
    assert (explicit, scheduled) == ("1", "0")


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [("flat", ""), pytest.param("two-socket", "numa=off", marks=pytest.mark.slow)],
)
def test_on_a_host_with_one_node_no_guest_has_a_preference(lab, shape, arguments):
    host = lab(shape, xen_arguments=arguments)
    xl.create(host, 1)
    xl.create(host, 2, node_affinity=0)

    assert xl.affinities(host, "g1 g2") == {"all / all / all"}
    assert "This host's nodes: 0\n" in host.attempt("xl node-affinity g1 1").err
