"""The closed forms for one quaternion, against SciPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from trajectories.rotations import quaternion_of, rotation_of


def test_both_ways_they_agree_with_scipy_even_at_half_turns():
    half_turns = [*np.eye(4), [1, 1, 0, 0], [1, -1, 1, 0]]
    for x, y, z, w in [*np.random.default_rng(0).normal(size=(200, 4)), *half_turns]:
        turn = Rotation.from_quat([x, y, z, w])
        np.testing.assert_allclose(rotation_of(w, x, y, z), turn.as_matrix(), atol=1e-14)
        found, expected = np.roll(quaternion_of(turn.as_matrix()), -1), turn.as_quat()
        np.testing.assert_allclose(found * np.sign(found @ expected), expected, atol=1e-14)


@pytest.mark.parametrize("part", [0, np.nan])
def test_one_without_a_length_is_refused(part):
    with pytest.raises(ValueError, match="no rotation"):
        rotation_of(part, 0, 0, 0)
