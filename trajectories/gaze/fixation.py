"""`motion.gaze = "fixate"` and `"saccade"`: the eye holds a point of the scene, or one point after another.

The fixation at t = 0 is chosen first, from the pose at t = 0 alone. The others are laid out from it, both ways in time.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from trajectories.distributions import stream
from trajectories.gaze.aim import Head, looking_along, track
from trajectories.gaze.points import choose_point, is_visible
from trajectories.gaze.pursuit import Pursuit
from trajectories.gaze.saccade import Saccade, amplitude, duration
from trajectories.labels import LABELS, OMEGA
from trajectories.paths.base import Draw, Motion, Placement
from trajectories.simulator import Scene

POINT_KEYS = ("fixation_yaw_deg", "fixation_pitch_deg", "fixation_distance")
GAZE_KEYS = {
    "turn": (),
    "fixate": (*POINT_KEYS, "fixation_gain"),
    "saccade": (*POINT_KEYS, "fixation_gain", "fixation_duration", "saccade_scatter_deg", "saccade_duration_scale"),
    "pursue": ("fixation_gain",),
}
"""The keys of `motion` that each gaze uses."""

MAX_TRIES = 8  # points for one saccade. If none is visible, the fixation goes on
LANDING_ROUNDS = 3  # a saccade's duration depends on where its target is when it ends


class Fixation(NamedTuple):
    point: np.ndarray
    centred: float
    """The time when the point was chosen, and is at the centre whatever the gain."""


@dataclass(frozen=True)
class Gaze:
    values: Mapping[str, float]
    """Those of the clip, and of its fixation at t = 0, in SI units and named without `_deg`."""
    draw: Draw
    draw_again: Callable[..., dict[str, float]]
    """Other values, for some keys and the names of a random stream."""

    def aim(self, placement: Placement, scene: Scene) -> Placement | None:
        """The eye in a head that has been placed, or None if it has nothing to look at there."""
        frames, head = placement.trajectory, Head.of(placement.with_middle())
        if (point := choose_point(scene, head, 0.0, self.values)) is None:
            return None
        times, middle = frames.times, Fixation(point, 0.0)
        start, end = self._middle_span(times)
        if not is_visible(scene, frames.positions[(start <= times) & (times <= end)], point):
            return None
        before, after = (list(self._saccades(scene, head, middle, *way)) for way in [(-1, start), (1, end)])
        fixations = [*(one for _, one in before[::-1]), middle, *(one for _, one in after)]
        saccades, half_frame = [one for one, _ in before[::-1] + after], (times[1] - times[0]) / 2

        sights, points, in_saccade = np.empty((len(times), 3)), np.empty((len(times), 3)), np.zeros(len(times), bool)
        cuts = [0, *np.searchsorted(times, [saccade.start for saccade in saccades]), len(times)]
        for fixation, first, stop in zip(fixations, cuts, cuts[1:], strict=False):
            sights[first:stop], points[first:stop] = self._sights(head, fixation, times[first:stop]), fixation.point
        for saccade in saccades:
            during = slice(*np.searchsorted(times, saccade[:2]))
            sights[during] = saccade.sights(times[during])
            in_saccade[slice(*np.searchsorted(times, [saccade.start - half_frame, saccade.end + half_frame]))] = True

        known = {name: value for name, value in placement.known.items() if name not in (*LABELS, *OMEGA)}
        known |= {"fixation_points": points.tolist(), "in_saccade": in_saccade.tolist()}
        known["fixation_gain"] = float(self.values["fixation_gain"])
        return Placement(looking_along(head.at(times), sights), known, fixation_points=points)

    def _middle_span(self, times: np.ndarray) -> tuple[float, float]:
        """When the fixation at t = 0 begins and ends. It covers the frames that give the labels."""
        if (seconds := self.values.get("fixation_duration")) is None:
            return -np.inf, np.inf
        margin = min((times[1] - times[0]) * (1.5 if len(times) % 2 else 1) + 1e-9, seconds / 2)
        start = -margin - stream(*self.draw.names, "fixation").random() * (seconds - 2 * margin)
        return start, start + seconds

    def _saccades(
        self, scene: Scene, head: Head, fixation: Fixation, way: int, edge: float
    ) -> Iterator[tuple[Saccade, Fixation]]:
        """Each saccade and the fixation beyond it, from one end of a fixation to that end of the clip."""
        for number in count():
            if not head.times[0] < edge < head.times[-1]:
                return
            for attempt in range(MAX_TRIES):
                values = self._draw_point("earlier" if way < 0 else "later", number, attempt)
                span = way * values["fixation_duration"]
                centred = float(np.clip(edge + span / 2, head.times[0], head.times[-1]))
                if (point := choose_point(scene, head, centred, values)) is None:
                    continue
                saccade, landing = self._join(head, fixation, beyond := Fixation(point, centred), way, edge)
                held = slice(*np.searchsorted(head.times, sorted([landing, landing + span])))
                if is_visible(scene, head.positions[held], point):
                    yield saccade, beyond
                    fixation, edge = beyond, landing
                    break
            edge += span

    def _draw_point(self, *names: int | str) -> dict[str, float]:
        values = self.draw_again((*POINT_KEYS, "fixation_duration"), *self.draw.names, *names)
        right, up = stream(*self.draw.names, *names, "scatter").normal(0, self.values["saccade_scatter"], 2)
        return values | {
            "fixation_yaw": values["fixation_yaw"] + right,
            "fixation_pitch": values["fixation_pitch"] + up,
        }

    def _join(self, head: Head, known: Fixation, beyond: Fixation, way: int, edge: float) -> tuple[Saccade, float]:
        """The saccade that begins at `edge`, or ends there if `way` is -1, and the time of its other end."""
        (here,), other = self._sights(head, known, np.array([edge])), edge
        for _ in range(LANDING_ROUNDS):
            (there,) = self._sights(head, beyond, np.array([other]))
            other = edge + way * duration(amplitude(here, there)) * self.values["saccade_duration_scale"]
        return Saccade(edge, other, here, there) if way > 0 else Saccade(other, edge, there, here), other

    def _sights(self, head: Head, fixation: Fixation, times: np.ndarray) -> np.ndarray:
        at = int(np.searchsorted(times, fixation.centred))
        then = head.at(np.concatenate([times[:at], [fixation.centred], times[at:]]))
        sights = track(then, fixation.point, self.values["fixation_gain"], at)
        return np.concatenate([sights[:at], sights[at + 1 :]])


@dataclass(frozen=True)
class Looking(Motion):
    """Any path's motion, with the eye aimed by a gaze."""

    head: Motion
    gaze: Gaze | Pursuit

    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        placement = self.head.place(scene, rng, times)
        return placement and self.gaze.aim(placement, scene)

    def pursuing_from(self, first_try: int) -> Motion:
        return replace(self, gaze=replace(self.gaze, first_try=first_try)) if isinstance(self.gaze, Pursuit) else self
