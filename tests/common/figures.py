"""From CPU time by guest and node to the benchmark's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tests.common.cases import Case

# Work units a second, by guest (its index in the case), pCPU's node and page's node.
Rates = Mapping[tuple[int, int, int], float]


@dataclass(frozen=True)
class Figures:
    local: float  # share of the work done on its page's node
    ceiling: float  # the most that a fair schedule without idle cores could have local
    throughput: float  # modelled work units a second
    unfairness: float  # the largest gap between a busy guest's CPU time and its fair share
    idle: float  # share of the pCPUs' time not spent on work


def unit_cost(distance: int) -> float:
    """Seconds that a work unit takes. A model: see docs/benchmark.md."""
    return 0.002 * (1 + 0.03 * (distance - 10))


def fair_shares(capacity: float, weights: Sequence[float], wants: Sequence[float]) -> list[float]:
    """Divide by weight, and hand what some cannot use to the others."""
    shares = [0.0] * len(wants)
    weight_left = sum(weights)
    for index in sorted(range(len(wants)), key=lambda i: wants[i] / weights[i]):
        shares[index] = min(wants[index], capacity * weights[index] / weight_left)
        capacity -= shares[index]
        weight_left -= weights[index]
    return shares


def figures(case: Case, rates: Rates, cpus: Sequence[float]) -> Figures:
    """`cpus` has the number of pCPUs that each guest has kept busy."""
    shape, guests = case.shape, case.guests
    away_work = away_time = 0.0
    for (_, cpu_node, page_node), rate in rates.items():
        if cpu_node != page_node:
            away_work += rate
            away_time += rate * unit_cost(shape.distances[cpu_node][page_node])
    work = sum(rates.values())

    wants = [
        used if guest.sleeps else min(guest.vcpus, guest.cap / 100 or guest.vcpus)
        for guest, used in zip(guests, cpus, strict=True)
    ]
    fair = fair_shares(sum(shape.cpus), [g.weight * g.vcpus for g in guests], wants)
    # Against the time that was handed out: idle time and emulation are counted apart.
    scale = sum(cpus) / sum(fair)
    gaps = [
        abs(used / (share * scale) - 1)
        for guest, used, share in zip(guests, cpus, fair, strict=True)
        if not guest.sleeps
    ]

    entitled = dict.fromkeys(shape.nodes, 0.0)
    for guest, share in zip(guests, fair, strict=True):
        entitled[guest.node] += share
    # While the host has a core for each, vCPUs leave their home sooner than share one.
    each = shape.threads if sum(fair) <= sum(shape.cpus) / shape.threads else 1
    excess = sum(max(0, share - shape.cpus[node] / each) for node, share in entitled.items())
    home_work = (sum(fair) - excess) / unit_cost(10)
    away_cost = away_time / away_work if away_work else unit_cost(20)

    return Figures(
        local=1 - away_work / work,
        ceiling=home_work / (home_work + excess / away_cost),
        throughput=work,
        unfairness=max(gaps, default=0),
        idle=max(0, 1 - sum(cpus) / sum(shape.cpus)),
    )
