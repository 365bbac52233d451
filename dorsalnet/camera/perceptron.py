"""The small network that each learnt stage of the head "camera" is made of."""

from torch import nn

FEATURES = 48  # of each cell
GAIN = 0.4  # of the layers that give numbers, which Muon's steps would otherwise throw about


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
