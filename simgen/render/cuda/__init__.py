"""Drawing on an NVIDIA GPU, a batch of clips at a time."""
