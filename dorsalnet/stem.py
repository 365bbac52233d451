"""DorsalNet's first convolution, batch norm and pooling as one operation, for training on a CPU.

The convolution's output is by far the largest tensor of a step. Here it is made a few clips at a time, and each piece
is used while it is still in the processor's cache. Pooling comes first, so only a quarter of it is ever normalised.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.backbone import as_clips, as_images

STRIDE = (1, 2, 2)
PIXELS_PER_THREAD = 200_000  # in one piece of a batch: two default clips

aten = torch.ops.aten


def can_fuse(x: Tensor, weight: Tensor, norm: nn.BatchNorm3d) -> bool:
    """Whether only the weights need gradients, and batch norm is training in its usual way."""
    usual = norm.training and norm.affine and norm.track_running_stats and norm.momentum is not None
    return usual and x.is_cpu and weight.requires_grad and not x.requires_grad and not torch.compiler.is_compiling()


def fused_stem(x: Tensor, weight: Tensor, norm: Any) -> Tensor:
    """The 3x3 max pooling, with a stride of 2, of `norm(conv3d(x, weight, stride=STRIDE))`. Nothing is padded."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    # Pooling commutes with a positive gain, so a negative one gives its sign to its filter.
    signs = torch.ones_like(norm.weight).copysign(norm.weight.detach())
    weight = (weight * signs.view(-1, 1, 1, 1, 1)).to(dtype, memory_format=torch.channels_last_3d)
    pooled, mean, unbiased = _Stem.apply(x, weight, norm.weight * signs, norm.bias, norm.eps)
    norm.running_mean.lerp_(mean * signs, norm.momentum)
    norm.running_var.lerp_(unbiased, norm.momentum)
    norm.num_batches_tracked += 1
    return as_clips(pooled, len(x))


class _Stem(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, gain: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, ...]:
        pieces, moments = [], []
        for clips in x.split(max(1, PIXELS_PER_THREAD * torch.get_num_threads() // x[0, 0].numel())):
            clips = clips.to(weight.dtype).contiguous(memory_format=torch.channels_last_3d)
            images = as_images(F.conv3d(clips, weight, stride=STRIDE))
            # Given running statistics to update, torch answers in their precision.
            moments.append(torch.stack(torch.batch_norm_update_stats(images, gain.clone(), gain.clone(), 0)))
            pieces.append((clips, images, *F.max_pool2d(images, 3, 2, return_indices=True)))
        counts = gain.new_tensor([images[:, 0].numel() for _, images, *_ in pieces])[:, None]
        means, variances = torch.stack(moments, 1)
        count = counts.sum()
        mean = (counts * means).sum(0) / count
        variance = (counts * (variances + (means - mean) ** 2)).sum(0) / count
        unbiased = variance * count / (count - 1)
        ctx.eps = eps
        ctx.save_for_backward(weight, gain, mean, variance, count, *(tensor for piece in pieces for tensor in piece))
        ctx.mark_non_differentiable(mean, unbiased)
        normalised = [F.batch_norm(pooled, mean, variance, gain, bias, eps=eps) for *_, pooled, _ in pieces]
        return torch.cat(normalised), mean, unbiased

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        weight, gain, mean, variance, count, *kept = ctx.saved_tensors
        clips, images, pooled, indices = (kept[start::4] for start in range(4))
        gradients = gradient.contiguous(memory_format=torch.channels_last).split([len(one) for one in pooled])
        statistics = gain, mean, variance, None, None, False, ctx.eps, [True] * 3
        found = [aten.native_batch_norm_backward(*pair, *statistics) for pair in zip(gradients, pooled, strict=True)]
        of_pooled, of_gains, of_biases = zip(*found, strict=True)
        of_gain, of_bias = torch.stack(of_gains).sum(0), torch.stack(of_biases).sum(0)

        share = -gain * (variance + ctx.eps).rsqrt() / count
        of_weight = torch.zeros_like(weight, dtype=gain.dtype)
        for inputs, outputs, of_maxima, maxima in zip(clips, images, of_pooled, indices, strict=True):
            # Every output has a gradient through the batch's mean and variance, and the maxima have their own too.
            of_outputs = F.batch_norm(outputs, mean, variance, share * of_gain, share * of_bias, eps=ctx.eps)
            _by_position(of_outputs).scatter_add_(1, _by_position(maxima), _by_position(of_maxima))
            settings = None, STRIDE, [0] * 3, [1] * 3, False, [0] * 3, 1, [False, True, False]
            of_weight += aten.convolution_backward(as_clips(of_outputs, len(inputs)), inputs, weight, *settings)[1]
        return None, of_weight, of_gain, of_bias, None


def _by_position(images: Tensor) -> Tensor:
    """A view (N, H * W, C)."""
    return images.view(*images.shape[:2], -1).transpose(1, 2)
