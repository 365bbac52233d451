"""Noticing that a user has hooked, patched or rebuilt a network, so that shortcuts round its modules can step aside."""

from torch import nn
from torch.nn.modules import module as torch_module

CONVOLUTION_SETTINGS = ("kernel_size", "stride", "padding", "dilation", "groups", "padding_mode")
METHODS = ("forward", "layers", "after_stem", "_layers")  # those that compute a layer


def hooked(network: nn.Module) -> bool:
    """Whether any of its modules has a hook, be it a global one, or a method that was set on the instance."""
    if (
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    ):
        return True
    return any(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or any(name in module.__dict__ for name in METHODS)
        for module in network.modules()
    )


def structure(network: nn.Module) -> list[tuple]:
    """Each module's name and class, and a convolution's settings."""
    return [
        (name, type(module), module.bias is None, *(getattr(module, key) for key in CONVOLUTION_SETTINGS))
        if isinstance(module, (nn.Conv2d, nn.Conv3d))
        else (name, type(module))
        for name, module in network.named_modules()
    ]


def unchanged(backbone: nn.Module) -> bool:
    """Whether a backbone is one of ours and just as it was built, but for the values of its weights."""
    built = getattr(backbone, "built", None)
    return built == structure(backbone) and not hooked(backbone) and all(original(kind) for _, kind, *_ in built or ())


def original(kind: type) -> bool:
    """Whether a class computes with our own or torch's methods. A wrapper can copy `__module__`, but not globals."""
    methods = [getattr(kind, name) for name in METHODS if hasattr(kind, name)]
    homes = [method.__globals__["__name__"] if hasattr(method, "__globals__") else "" for method in methods]
    return all(home.startswith(("dorsalnet.", "torch.nn.")) for home in homes)
