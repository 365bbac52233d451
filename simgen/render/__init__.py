"""The embedded renderer: a rasteriser in Numba. `renderer.Renderer` is the way in."""
