"""What Hugging Face's ResNet-18 answers with seeded weights. Running this, with `transformers`, stores it again."""

from pathlib import Path

import numpy as np
import torch

FILE = Path(__file__).with_suffix(".npz")


def seeded(network):
    """Sets every weight and statistic, by its position in the state dict."""
    rng = np.random.RandomState(0)  # whose numbers are the same in every release
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 4:
            tensor.copy_(torch.from_numpy(rng.uniform(-2, 2, tensor.shape) / tensor[0].numel() ** 0.5))
        elif tensor.ndim == 1:
            low = 0.5 if name.endswith(("weight", "running_var")) else -0.5
            tensor.copy_(torch.from_numpy(rng.uniform(low, low + 1, tensor.shape)))
    return network.eval().requires_grad_(False)


def images():
    """Of an odd and an even side, so that padding and strides show."""
    return torch.from_numpy(np.random.RandomState(1).normal(size=(1, 3, 45, 64))).float()


if __name__ == "__main__":
    from transformers import ResNetConfig, ResNetModel

    network = ResNetModel(ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512]))
    for block in (block for stage in network.encoder.stages for block in stage.layers):
        block._modules["shortcut"] = block._modules.pop("shortcut")  # last in the state dict, where ours has it
    np.savez(FILE, last=seeded(network)(images()).last_hidden_state)
