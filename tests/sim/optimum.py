"""The most work that any fair schedule of CPU-bound guests can do, under the model."""

from collections.abc import Sequence

from scipy.optimize import linprog

from tests.common.shapes import Shape
from tests.sim.script import Model


def optimum(
    shape: Shape, model: Model, homes: Sequence[Sequence[int]], shares: Sequence[float]
) -> float:
    """In cores' work. Each guest has memory spread over its home, and gets its share of threads.

    A linear program divides each guest's time among the nodes, and between cores that it has to
    itself and cores that it shares. Nothing is charged for moving, so this is an upper bound.
    """
    # The speed of a thread, and how much of a core it takes.
    ways = [(1.0, 1.0), (model.smt / 2, 0.5)][: shape.threads]
    places = [(g, node, way) for g in range(len(homes)) for node in shape.nodes for way in ways]

    def speed(guest: int, node: int) -> float:
        home = homes[guest]
        return len(home) / sum(model.slowdown(shape.distances[node][page]) for page in home)

    result = linprog(
        [-speed(guest, node) * way[0] for guest, node, way in places],
        A_ub=[[way[1] * (node == n) for _, node, way in places] for n in shape.nodes],
        b_ub=[cpus / shape.threads for cpus in shape.cpus],
        A_eq=[[guest == g for guest, _, _ in places] for g in range(len(homes))],
        b_eq=shares,
    )
    return -float(result.fun)
