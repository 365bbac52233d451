"""Users' glTF, GLB, OBJ and PLY files as worlds.

`gltf`, `obj` and `ply` read a file into `parts`; `upright` finds its up axis and `survey` checks its units; `pieces`
makes meshes of it; `footholds` finds where to stand; and `assembly` makes the world of them.
"""
