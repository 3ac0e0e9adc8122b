"""Shapes of NUMA hosts. Distances are those of real machines, unless marked as made up."""

from dataclasses import dataclass, replace

Distances = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Shape:
    """pCPUs and MiB for each node. Nodes without pCPUs come last, as Xen numbers them."""

    cpus: tuple[int, ...]
    memory: tuple[int, ...]
    distances: Distances
    nodes_a_socket: int = 1
    threads: int = 1  # pCPUs a core
    caches: tuple[int, ...] = ()  # the cores of each last-level cache of a node, if it has several

    @property
    def nodes(self) -> range:
        return range(len(self.cpus))

    @property
    def node_of_cpu(self) -> list[int]:
        return [node for node in self.nodes for _ in range(self.cpus[node])]

    def cpus_of(self, node: int) -> list[int]:
        return [cpu for cpu, its in enumerate(self.node_of_cpu) if its == node]

    @property
    def cache_of_cpu(self) -> list[int]:
        """Caches are numbered over the whole host."""
        if not self.caches:
            return self.node_of_cpu
        sizes = [cores * self.threads for cpus in self.cpus if cpus for cores in self.caches]
        return [cache for cache, cpus in enumerate(sizes) for _ in range(cpus)]

    def with_caches(self, *cores: int) -> "Shape":
        return replace(self.with_cpus(sum(cores) * self.threads), caches=cores)

    def with_cpus(self, each: int) -> "Shape":
        return replace(self, cpus=tuple(each if count else 0 for count in self.cpus))

    def with_smt(self) -> "Shape":
        """The same cores, with two threads each."""
        return replace(self, cpus=tuple(2 * count for count in self.cpus), threads=2)

    def with_memory(self, *mib: int) -> "Shape":
        return replace(self, memory=mib)


def grouped(nodes: int, group: int, near: int, far: int) -> Distances:
    return tuple(
        tuple(10 if a == b else near if a // group == b // group else far for b in range(nodes))
        for a in range(nodes)
    )


CROSSED = ((10, 21, 11, 21), (21, 10, 21, 11), (11, 21, 10, 21), (21, 11, 21, 10))
HBM = ((10, 21, 13, 23), (21, 10, 23, 13), (13, 23, 10, 23), (23, 13, 23, 10))

SHAPES = {
    "two-socket": Shape((4, 4), (1024,) * 2, grouped(2, 1, 0, 21)),
    # Sub-NUMA clustering has neighbours whose numbers are apart, and sockets that span nodes.
    # Xen numbers nodes in QEMU's order of sockets, so one shape cannot have both.
    "crossed": Shape((2,) * 4, (1024,) + (640,) * 3, CROSSED),
    "sub-numa": Shape((2,) * 4, (1024,) + (640,) * 3, grouped(4, 2, 11, 21), nodes_a_socket=2),
    "eight-node": Shape((2,) * 8, (768,) + (384,) * 7, grouped(8, 4, 12, 32), nodes_a_socket=4),
    "threadripper": Shape((2,) * 4, (0, 1024, 1024, 0), grouped(4, 4, 12, 0), nodes_a_socket=4),
    "hbm": Shape((4, 4, 0, 0), (1024,) + (640,) * 3, HBM),
    "four-socket": Shape((2,) * 4, (960, 896, 768, 1024), grouped(4, 1, 0, 21)),
    "broken-firmware": Shape((2, 2), (1024,) * 2, grouped(2, 1, 0, 255)),
    # As AMD ships them, a socket is one node of several caches. These are scaled down.
    "epyc": Shape((8,), (2048,), ((10,),), caches=(2,) * 4),
    "epyc-two-socket": Shape((4, 4), (1024,) * 2, grouped(2, 1, 0, 32), caches=(2,) * 2),
    # Made up:
    "large": Shape((1,) * 20, (768,) + (96,) * 19, grouped(20, 5, 12, 32), nodes_a_socket=5),
    "flat": Shape((4,), (2048,), ((10,),)),
}
