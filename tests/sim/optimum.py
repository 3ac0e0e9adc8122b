"""The most work that any fair schedule of CPU-bound guests can do, under the model."""

from collections.abc import Callable, Sequence

from scipy.optimize import linprog

from tests.common.shapes import Shape
from tests.sim.script import Model

Homes = Sequence[Sequence[int]]


def _most_work(
    shape: Shape,
    model: Model,
    homes: Homes,
    shares: Sequence[float],
    by_caches: Callable[[int, int], float],
) -> float:
    """`by_caches` gives how long a guest's work takes with so many of its vCPUs on a core."""
    ways = range(1, shape.threads + 1)
    places = [(g, node, way) for g in range(len(homes)) for node in shape.nodes for way in ways]

    def speed(guest: int, node: int, way: int) -> float:
        home = homes[guest]
        alone = len(home) / sum(model.slowdown(shape.distances[node][page]) for page in home)
        return alone * (model.smt / 2 if way > 1 else 1) / by_caches(guest, way)

    result = linprog(
        [-speed(*place) for place in places],
        A_ub=[[(node == n) / way for _, node, way in places] for n in shape.nodes],
        b_ub=[cpus / shape.threads for cpus in shape.cpus],
        A_eq=[[guest == g for guest, _, _ in places] for g in range(len(homes))],
        b_eq=shares,
    )
    return -float(result.fun)


def optimum(
    shape: Shape, model: Model, homes: Homes, shares: Sequence[float], vcpus: Sequence[int] = ()
) -> float:
    """In cores' work. Each guest has memory spread over its home, and gets its share of threads.

    A linear program divides each guest's time among the nodes, and between cores that it has to
    itself and cores that it shares. Nothing is charged for moving, so this is an upper bound.

    With caches, which need each guest's `vcpus`, it is the less of two such bounds. In both, each
    guest may have the largest cache. In one it is crowded only by itself, and in the other as if
    all threads were spread evenly.
    """
    if not shape.caches:
        return _most_work(shape, model, homes, shares, lambda guest, way: 1)

    threads = max(shape.caches) * shape.threads

    def least(guest: int, way: int, crowding: bool) -> float:
        count, running = vcpus[guest], shares[guest] / vcpus[guest]
        return min(
            (1 + (model.split - 1) * (count - together) / max(count - 1, 1))
            * (1 + (model.crowd - 1) * crowding * running * (together - 1) / (threads - 1))
            for together in range(1, min(count, int(max(shape.caches) * way / running)) + 1)
        )

    even = 1 + (model.crowd - 1) * max(0, (sum(shares) / sum(shape.cpus) * threads - 1) / threads)
    return min(
        _most_work(shape, model, homes, shares, lambda g, way: least(g, way, True)),
        _most_work(shape, model, homes, shares, lambda g, way: least(g, way, False) * even),
    )
