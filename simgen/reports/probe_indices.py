"""The indices that `probe` reports, and the figures that they are compared with."""

from typing import NamedTuple


class Index(NamedTuple):
    label: str
    meaning: str
    paper: dict[str, float]
    macaque: dict[str, float]


INDICES = {  # the figures are those that Mineault et al. (2021) report or cite
    "circular_variance": Index(
        "Circular variance", "mean; 0 is one direction only", {"layer1": 0.75, "layer2": 0.41}, {}
    ),
    "direction_selectivity": Index("Direction selectivity", "median; 1 is none opposite", {}, {}),
    "direction_selectivity_centred": Index("The same, centred", "median; less the curve's mean", {"layer1": 0.98}, {}),
    "speed_index": Index(
        "Speed index", "median; 1 is tuned for speed", {"layer1": -0.14, "layer2": 0.58}, {"MT": 0.52}
    ),
    "preferred_speed": Index("Preferred speed", "mean; pixels a frame", {}, {}),
    "preferred_speed_deg": Index("The same, as an angle", "mean; degrees a second", {}, {}),
    "pattern_correlation": Index("Pattern correlation", "median", {}, {}),
    "component_correlation": Index("Component correlation", "median", {}, {}),
    "expansion_bias": Index("Expansion bias", "outward over inward spirals", {}, {}),
    "radial_index": Index("Radial index", "median; over translation", {}, {}),
    "rotation_index": Index("Rotation index", "median; over translation", {}, {}),
    "deformation_index": Index("Deformation index", "median; over translation", {}, {}),
}
