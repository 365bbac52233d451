"""A suburb: blocks of fenced gardens between streets, in a bowl of wooded hills."""

import numpy as np

from simgen.worlds import plants, street, trees
from simgen.worlds.materials import ASPHALT, GRASS, PAVING
from simgen.worlds.mesh import Model
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.street import SECTION
from simgen.worlds.terrain import Terrain, sprinkle, waves, widened
from simgen.worlds.world import World

LOT_WIDTH, LOT_DEPTH, LOTS_IN_A_ROW = 20.0, 28.0, 4
ROAD, VERGE, STREET = 3.5, 5.0, 6.5  # from a street's middle to the kerb, the pavement and the gardens
DRIVE = (4.0, 8.0)  # from a lot's middle
BLOCK = np.array([LOT_WIDTH * LOTS_IN_A_ROW, 2 * LOT_DEPTH]) + 2 * STREET
BLOCKS = np.array([3, 4])
TOWN = BLOCK * BLOCKS / 2
WALKED = 80.0
CARS = np.array(
    [(1, 1, 1), (0.7, 0.72, 0.75), (0.2, 0.2, 0.22), (0.7, 0.14, 0.12), (0.18, 0.3, 0.6), (0.3, 0.42, 0.33)]
)

Span = tuple[float, float]


def neighborhood(rng: np.random.Generator, density: Density = 1, height: Height = 1, relief: Relief = 1) -> World:
    world = World(limits=(TOWN[0] + STREET, TOWN[1] + STREET, 2 * (TOWN[0] + STREET)))
    terrain = _ground(rng, world, relief)
    lots = _Lots(rng, terrain)
    tall = np.array([1, 1, height])

    houses = [street.house(number) for number in range(12)]
    terrain.scatter(
        rng, houses, lots.at(-1.4, lots.each(12.5, 15)), turn=lots.turn, size=tall, tint=lots.each(0.85, 1.1)[:, None]
    )
    _fences(rng, lots)
    _street_furniture(rng, lots, density)

    kinds = [trees.broadleaf(number) for number in range(6)] + [trees.conifer(number) for number in range(2)]
    beds: list[tuple[list[Model], float, Span, Span]] = [  # how many in a lot, and between which x and y
        (kinds[:6], 0.9, (-9, 2), (-2.4, -2.1)),
        (kinds, 0.8, (-9, 1), (1.5, 5.5)),
        (kinds, 1.7, (-9, 9), (21.5, 27)),
    ]
    for models, count, across, back in beds:
        points = lots.sprinkle(count * density, across, back)
        terrain.scatter(rng, models, points, size=rng.uniform(0.65, 1.3, (len(points), 1)) * tall)
    woods = sprinkle(rng, TOWN.max() + 70, 0.004, beyond=TOWN.max() + STREET)
    terrain.scatter(rng, kinds, woods, size=rng.uniform(1.4, 2.3, (len(woods), 1)) * tall)

    bushes = [plants.bush(number) for number in range(4)]
    for count, across, back in (4, (-9, 3), (1, 8)), (2, (-9.3, -7.5), (8, 20)), (4, (-9, 9), (19.5, 27.3)):
        terrain.scatter(rng, bushes, lots.sprinkle(count * density, across, back), size=(0.55, 1.5))
    grass = [plants.tufts(number) for number in range(3)]
    for across, back in ((-8, 2), (2, 8)), ((-8, 8), (20, 27)):
        terrain.scatter(rng, grass, lots.sprinkle(2 * density, across, back), lean=True)
    flowers = [plants.perennials(number) for number in range(4)]
    borders = (7, (-9, 3), (-2.4, -2.1)), (14, (-9, 3), (1, 8)), (4, (-9.3, -7.5), (8, 20)), (16, (-9, 9), (19, 27.3))
    for count, across, back in borders:
        points = lots.sprinkle(count * density, across, back)
        turn = rng.normal(0, 12, len(points))
        terrain.scatter(rng, flowers, points, turn=turn, lean=True)
    return world


def _ground(rng: np.random.Generator, world: World, relief: float) -> Terrain:
    """A grid whose lines run along every kerb and drive, so that each cell is of one material."""
    kerbs = [ROAD, VERGE, STREET]
    half_lot = [-LOT_WIDTH / 2, -DRIVE[1], -DRIVE[0], DRIVE[0], DRIVE[1]]
    across = [STREET + LOT_WIDTH * (lot + 0.5) + x for lot in range(LOTS_IN_A_ROW) for x in half_lot]
    back = [STREET + y for y in (5, 11, 19, LOT_DEPTH, 37, 45, 51)]
    lines = []
    for axis, inner in enumerate([across, back]):
        block = np.array([*inner, *kerbs, *(BLOCK[axis] - np.array(kerbs))])
        every = np.add.outer(np.arange(-1, BLOCKS[axis] + 1) * BLOCK[axis], block).ravel() - TOWN[axis]
        lines.append(widened(np.unique(every[np.abs(every) <= TOWN[axis] + STREET]), 1500, 10))
    xs, ys = lines
    x, y = np.meshgrid(xs, ys)
    outside = np.clip((np.hypot(x, y) - 190) / 350, 0, 1)
    heights = relief * (0.9 * waves(rng, x, y, 130) + 0.16 * waves(rng, x, y, 30))
    terrain = Terrain(world, xs, ys, heights + outside * (38 + 13 * waves(rng, x, y, 500)))

    x, y = np.meshgrid((xs[1:] + xs[:-1]) / 2, (ys[1:] + ys[:-1]) / 2)
    in_x, in_y = (x + TOWN[0]) % BLOCK[0], (y + TOWN[1]) % BLOCK[1]
    to_x, to_y = np.minimum(in_x, BLOCK[0] - in_x), np.minimum(in_y, BLOCK[1] - in_y)
    to_street = np.minimum(to_x, to_y)
    in_lot = ((in_x - STREET) % LOT_WIDTH - LOT_WIDTH / 2) * np.where(in_y < BLOCK[1] / 2, 1, -1)
    drive = (in_lot > DRIVE[0]) & (in_lot < DRIVE[1]) & (to_x > STREET) & (to_y < STREET + 11)
    cells = np.where(to_street < ROAD, 1, 2 * (drive | ((to_street > VERGE) & (to_street < STREET))))
    in_town = (np.abs(x) < TOWN[0] + STREET) & (np.abs(y) < TOWN[1] + STREET)
    mesh = terrain.mesh(rng, [GRASS, ASPHALT, PAVING], cells * in_town)
    world.add(mesh)
    world.stand_on(mesh, WALKED)
    return terrain


class _Lots:
    """Every garden. In a lot, x runs along the street from the middle of its front, and y back from the pavement."""

    def __init__(self, rng: np.random.Generator, terrain: Terrain) -> None:
        column, row, lot, behind = np.mgrid[: BLOCKS[0], : BLOCKS[1], :LOTS_IN_A_ROW, :2].reshape(4, -1)
        within = np.column_stack([STREET + LOT_WIDTH * (lot + 0.5), STREET + 2 * LOT_DEPTH * behind])
        self.fronts = np.column_stack([column, row]) * BLOCK + within - TOWN
        self.rng, self.terrain, self.turn, self.sense = rng, terrain, 180.0 * behind, 1 - 2 * behind
        self.first = lot == np.where(behind, LOTS_IN_A_ROW - 1, 0)

    def each(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, len(self.fronts))

    def at(self, x: float | np.ndarray, y: float | np.ndarray) -> np.ndarray:
        return self.fronts + np.column_stack([x * self.sense, y * self.sense])

    def sprinkle(self, count: float, across: Span, back: Span) -> np.ndarray:
        """Points in a rectangle of every lot, `count` of them on average."""
        lot = self.rng.integers(len(self.fronts), size=round(count * len(self.fronts)))
        inside = self.rng.uniform((across[0], back[0]), (across[1], back[1]), (len(lot), 2))
        return self.fronts[lot] + inside * self.sense[lot, None]


def _fences(rng: np.random.Generator, lots: _Lots) -> None:
    models = [street.picket_fence(), plants.hedge(), street.plank_fence()]
    along, back = np.arange(-8, 9, SECTION), np.arange(2, LOT_DEPTH, SECTION)
    runs = [  # sections' middles, their turn, which lots have the run, and the odds of each model and of none
        ([(x, 0.4) for x in along if not DRIVE[0] - 1 < x < DRIVE[1] + 1], 0, True, (0.55, 0.25, 0, 0.2)),
        ([(LOT_WIDTH / 2 - 0.3, y) for y in back], 90, True, (0.45, 0.25, 0.2, 0.1)),
        ([(0.3 - LOT_WIDTH / 2, y) for y in back], 90, lots.first, (0.55, 0.3, 0.15, 0)),
        ([(x, LOT_DEPTH) for x in along], 0, lots.sense > 0, (0.35, 0.25, 0.4, 0)),
    ]
    for sections, turn, present, odds in runs:
        chosen = np.where(present, rng.choice(len(odds), len(lots.fronts), p=odds), -1)
        for number, model in enumerate(models):
            points = np.concatenate([lots.at(*section)[chosen == number] for section in sections])
            tint = np.tile(lots.each(0.85, 1.1)[chosen == number], len(sections))[:, None]
            lots.terrain.scatter(rng, [model], points, turn=turn, size=1, tint=tint, lean=True)


def _street_furniture(rng: np.random.Generator, lots: _Lots, density: float) -> None:
    cars = [street.car(0), street.car(1)]
    kinds = [  # models, the share of lots that have one, where, their turn, and the colours to choose from
        (cars, 0.55, lots.at(6, lots.each(3, 5.5)), 0, CARS),
        (cars, 0.5, lots.at(lots.each(-7, 0), -4.1), 90, CARS),
        ([street.street_lamp()], 0.45, lots.at(9.3, -2.6), 0, CARS[:1]),
        ([street.utility_pole()], 0.4, lots.at(-9.5, -2.2), 0, CARS[:1]),
        ([street.road_sign()], 0.25, lots.at(lots.each(-8, 2), -2.7), 90, CARS[:1]),
        ([street.mailbox()], 0.9, lots.at(3.4, -2.4), 0, CARS),
        ([street.wheelie_bin()], 0.6, lots.at(8.6, lots.each(-2.5, 7)), 10, CARS[[2, 4, 5]] * 1.2),
    ]
    for models, share, points, turn, colours in kinds:
        has = lots.each(0, 1) < share * density
        tint = rng.choice(colours, has.sum())
        lots.terrain.scatter(
            rng, models, points[has], turn=lots.turn[has] + turn, size=1, tint=tint, lean=models is cars
        )
