"""The embedded simulator's worlds, and the kit that they are built from. Axes are x east, y north, z up, in metres.

The ready-made parts are in the modules `materials`, `trees`, `plants`, `street` and `furniture`.
"""

from simgen.worlds.mesh import Material, Mesh, Model, Texture, join
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.shapes import blob, box, panel, quads, sheet, tube
from simgen.worlds.terrain import Terrain, hollow, sprinkle, waves
from simgen.worlds.world import World

__all__ = [
    "Density", "Height", "Material", "Mesh", "Model", "Relief", "Terrain", "Texture", "World",
    "blob", "box", "hollow", "join", "panel", "quads", "sheet", "sprinkle", "tube", "waves",
]  # fmt: skip
