import inspect
import subprocess
import sys

import numpy as np
import pytest

import simgen
from simgen.run.clip_maker import ClipMaker, Tally
from simgen.worlds.catalog import BUILT_IN, find_builder, find_world
from simgen.worlds.materials import paint
from trajectories.simulator import CLASSES

OUTDOORS = ("neighborhood", "forest", "blocks", "mountains")


def build(name, seed=0, **parameters):
    return find_builder(name)(np.random.default_rng(seed), **parameters)


def instances(world, category):
    """The matrices and tints of the placed models that are partly of some class."""
    chosen = [one[1:] for one in world.placed if category in {part.category for part in one[0].mesh.materials}]
    return [np.concatenate(part) for part in zip(*chosen, strict=True)]


def count(category):
    return lambda world: len(instances(world, category)[0])


def tallness(category):
    return lambda world: instances(world, category)[0][:, 2, 2].mean()


def unevenness(world):
    return np.concatenate(world.floors)[..., 2].std()


def dots_from_the_eye(world):
    balls = world.meshes[-1].corners.reshape(-1, 32 * 3, 3) - [0, 0, 1.7]
    return np.linalg.norm(balls.mean(axis=1), axis=1), np.ptp(balls[..., 0], axis=1)


def dot_degrees(world):
    distances, widths = dots_from_the_eye(world)
    return np.degrees(widths / distances).mean()


# Doubling each of these parameters doubles its measure
PROPORTIONAL = [
    ("neighborhood", "density", 0.5, count("vehicle")),
    ("neighborhood", "height", 1, tallness("building")),
    ("neighborhood", "relief", 1, unevenness),
    ("forest", "density", 1, count("wood")),
    ("forest", "height", 2, lambda world: instances(world, "wood")[0][:, 2, 2].max()),
    ("forest", "relief", 1, unevenness),
    ("blocks", "density", 1, count("building")),
    ("blocks", "height", 1, tallness("building")),
    ("blocks", "coloured", 0.4, lambda world: (np.ptp(instances(world, "object")[1], axis=1) > 0).mean()),
    ("mountains", "density", 1, count("rock")),
    ("mountains", "height", 1, lambda world: world.meshes[0].corners[..., 2].max()),
    ("mountains", "relief", 1, unevenness),
    ("indoor", "density", 0.5, count("furniture")),
    ("indoor", "room_size", 5, lambda world: np.ptp(world.floors[0][..., 0])),
    ("arena", "density", 1, count("object")),
    ("arena", "size", 1, lambda world: np.ptp(world.floors[0][..., 0])),
    ("arena", "wall", 0.2, lambda world: world.meshes[-1].corners[..., 2].max()),
    ("dots", "density", 1, lambda world: len(dots_from_the_eye(world)[0])),
    ("dots", "depth", 10, lambda world: dots_from_the_eye(world)[0].max()),
    ("dots", "size_deg", 2, dot_degrees),
]
TESTED_ALONE = {("mountains", "snow_line"), ("indoor", "ceiling"), ("dots", "layout")}


@pytest.mark.parametrize(("name", "parameter", "value", "measure"), PROPORTIONAL)
def test_a_parameter_scales_what_it_names(name, parameter, value, measure):
    once, twice = (measure(build(name, **{parameter: value * factor})) for factor in (1, 2))
    assert twice / once == pytest.approx(2, rel=0.2)


def test_every_parameter_has_a_test_and_a_description():
    own = {(name, key) for name in BUILT_IN for key in list(inspect.signature(find_builder(name)).parameters)[1:]}
    assert own == {row[:2] for row in PROPORTIONAL} | TESTED_ALONE
    assert all(find_world(name).parameters.model_fields[key].description for name, key in own)


@pytest.mark.parametrize("snow_line", [300, 700])
def test_snow_starts_at_the_snow_line(snow_line):
    ground = build("mountains", snow_line=snow_line).meshes[0]
    heights, white = ground.corners[..., 2], ground.colours[..., 1] > 1.6
    assert white[heights < snow_line * 0.6].mean() < 0.01 and white[heights > snow_line * 1.4].mean() > 0.9


@pytest.mark.parametrize("ceiling", [2.5, 6])
def test_the_ceiling_is_as_high_as_asked(film, ceiling):
    upward = {"gaze_pitch_deg": 90, "height": 1, "speed": 0, "pitch_rate_deg": 0}
    for clip in film("indoor", 3, motion=upward, ceiling=ceiling):
        assert clip.depth[clip.segmentation == CLASSES.index("ceiling")] == pytest.approx(ceiling - 1, abs=1e-3)


def test_dots_fill_the_view_or_lie_on_a_black_plane(film):
    level = {"gaze_pitch_deg": 0, "pitch_rate_deg": 0}
    (cloud,), (ground,) = (film("dots", 1, motion=level, layout=layout) for layout in ("cloud", "ground"))
    assert cloud.rgb[:, :30].mean() > 5 and cloud.rgb[:, 34:].mean() > 5
    assert ground.rgb[:, :30].max() == 0 and ground.rgb[:, 34:].max() > 200
    assert np.isfinite(ground.depth[:, 33:]).all()
    assert np.median(ground.rgb[ground.segmentation == CLASSES.index("ground")]) == 0


@pytest.mark.parametrize(("frames", "most"), [(10, 0.05), (40, 5)])
def test_dots_are_seldom_in_the_way(frames, most):
    """Each rejection clears dots from the path, which would be a cue to heading in a single frame."""
    config = simgen.load_config({"camera": {"width": 16, "height": 16, "frames": frames}}, world="dots")
    tally = Tally()
    clips = list(ClipMaker(config).clips("train", range(32, 72), tally))
    assert tally.rejections.total() / len(clips) < most


def roughness(clips):
    """How much the nearest ground changes from pixel to pixel."""
    return np.mean([np.abs(np.diff(clip.rgb[0, -12:].astype(float), axis=1)).mean() for clip in clips])


@pytest.mark.parametrize(("parameter", "values"), [("texture_contrast", (0, 1, 2)), ("texture_scale", (30, 6, 1))])
def test_texture_parameters_change_the_look_and_not_the_shape(film, parameter, values):
    films = [film("forest", conditions={"cloud": 1}, density=0, **{parameter: value}) for value in values]
    smooth, middling, rough = map(roughness, films)
    assert smooth * 1.4 < middling < rough / 1.4
    assert np.array_equal(films[0][0].depth, films[2][0].depth)


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_ends_of_every_range_can_be_filmed(film, name):
    ranges = find_world(name).parameters.model_json_schema()["properties"]
    for end in "minimum", "maximum":
        parameters = {key: limits[end] for key, limits in ranges.items() if end in limits}
        (clip,) = film(name, 1, collision={"near": 0.1}, **parameters)
        assert (clip.depth > 0).all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_seed_decides_the_world(name):
    def numbers(seed):
        world = build(name, seed)
        return np.concatenate([world.meshes[-1].corners.ravel(), *(one[1].ravel() for one in world.placed)])

    assert np.array_equal(numbers(1), numbers(1)) and not np.array_equal(numbers(1), numbers(2))


@pytest.mark.parametrize("name", [*OUTDOORS, "indoor"])
def test_no_edge_of_the_world_is_in_sight(film, name):
    for clip in film(name, 24, motion={"gaze_pitch_deg": 0, "pitch_rate_deg": 0}):
        assert np.isfinite(clip.depth[:, 32:]).all()  # every ray that points below the horizon


def test_no_default_clip_is_nearly_black_or_blank():
    config = simgen.load_config({"camera": {"frames": 1}}, overrides={"conditions.hour": [5, 5.5, 12.5, 19.5, 20]})
    greys = np.array([clip.rgb[0].mean(axis=2) for clip in ClipMaker(config).clips("train", range(256, 768))])
    assert greys.mean(axis=(1, 2)).min() > 30 and greys.mean(axis=(1, 2)).max() < 225
    assert greys.std(axis=(1, 2)).min() > 12


def test_importing_the_kit_makes_no_textures():
    code = "import sys, simgen.worlds; sys.exit(bool({'simgen.worlds.materials', 'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_misspelt_texture_is_refused_at_once():
    with pytest.raises(simgen.InputError, match="bricks"):
        paint("wall", "brics", (1, 1, 1), 1)
