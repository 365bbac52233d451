"""Placing the movers of all the cells of a factorial block, so that they differ in the factors alone."""

from collections.abc import Sequence

import numpy as np

from simgen.movers.mover import Mover
from simgen.movers.placing import Placer


def place_alike(placers: Sequence[Placer], pursued: Sequence[Mover | None]) -> None:
    """Each mover takes the first of its tries that is free in every cell, or is left out of them all.

    A cell's first mover may have been placed already, for its eye to follow. Observers who go different ways are
    together only at t = 0, so that is when they meet their movers.
    """
    roam = all(np.array_equal(placer.poses, placers[0].poses) for placer in placers[1:])
    for number in range(max((placer.count for placer in placers), default=0)):
        given = {placer: mover for placer, mover in zip(placers, pursued, strict=True) if mover and not number}
        others = [placer for placer in placers if number < placer.count and placer not in given]
        first = max((mover.tries for mover in given.values()), default=0)
        for placer, mover in (given | _agree(others, number, first, roam=roam and not given)).items():
            placer.keep(mover)


def _agree(placers: Sequence[Placer], number: int, first: int, *, roam: bool) -> dict[Placer, Mover]:
    found: dict[Placer, Mover] = {}
    while late := [placer for placer in placers if placer not in found or found[placer].tries < first]:
        for placer in late:
            if (mover := placer.find(number, first, roam=roam)) is None:
                return {}
            found[placer], first = mover, mover.tries
    return found
