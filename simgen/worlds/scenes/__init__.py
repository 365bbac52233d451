"""Users' glTF, GLB and OBJ files as worlds.

`gltf` and `obj` read a file into `parts`; `survey` finds its up axis and checks its units; `places` finds where to
stand; and `assembly` makes the world of them.
"""
