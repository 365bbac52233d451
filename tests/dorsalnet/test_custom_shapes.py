"""A user's network that cannot take a corpus's clips."""

import pytest

from dorsalnet.custom import CustomBackbone
from trajectories.errors import InputError

NETWORK = """
from torch import nn

class OneEye(nn.Conv3d):
    def forward(self, clips):
        return {"v1": super().forward(clips.movedim(4, 1))}

def build():
    return OneEye(3, 4, 1)
"""


def test_a_network_for_one_eye_is_told_the_shape_of_two(tmp_path):
    (tmp_path / "net.py").write_text(NETWORK)
    with pytest.raises(InputError, match=r"net\.py:build fails on clips of the shape \(1, 2, 8, 8, 6\).*each eye"):
        CustomBackbone(f"{tmp_path / 'net.py'}:build", 0.0, 1.0, (2, 8, 8, 6))
