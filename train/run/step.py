"""One step of training: gradients, their mean over the ranks, and the update."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dorsalnet.changes import hooked
from dorsalnet.spec import BACKBONES
from shards.dataset import Batch
from train.hardware import has_bfloat16
from train.objectives.base import Objective, Task
from train.run.optimiser import make_optimisers
from trajectories.errors import InputError

WARM_UP_CALLS = 3
COMPILE_FROM_CLIPS = 1_500_000


class Stepper:
    """Steps an objective. Its gradients are views of one tensor, so the ranks exchange them in one message.

    The network is so small that a GPU would spend most of a step waiting for Python. So a full batch is replayed
    from CUDA graphs, and compiled in a long run. The two odd batches of an epoch run as they are.
    """

    def __init__(self, objective: Objective) -> None:
        settings, ranks = objective.settings, objective.task.ranks
        self.objective, self.ranks, device = objective, ranks, ranks.device
        self.bfloat16 = has_bfloat16(device) if settings.precision == "auto" else settings.precision == "bfloat16"
        self.rate, self.weight_decay = torch.zeros((), device=device), settings.weight_decay
        self.optimisers = make_optimisers(objective, self.rate)
        self.parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        sizes = [parameter.numel() for parameter in self.parameters]
        self.shared = torch.zeros(sum(sizes) + 1, device=device)  # the gradients, and then the loss
        for parameter, gradient in zip(self.parameters, self.shared[:-1].split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)

        usual = np.arange(ranks.rank, settings.batch_size, ranks.count)
        self.usual_size = len(objective.arrange([usual], np.random.default_rng(0))[0])
        self.compiled = _repays_compiling(objective.task) if settings.compile == "auto" else settings.compile
        loss = torch.compile(objective.loss, dynamic=False) if self.compiled else objective.loss
        self.usual: Callable[[Batch], None] = lambda batch: self._differentiate(loss, batch)
        self.update: Callable[[Batch], None] = lambda _: self._update()
        if device.type == "cuda" and settings.backbone in BACKBONES:  # a user's code may do what a graph cannot
            self.usual, self.update = Graphed(self.usual), Graphed(self.update)

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        """Take a step. Returns the loss, in a tensor that the next step overwrites."""
        if len(batch["index"]) == self.usual_size and not hooked(self.objective):  # a graph calls no hook
            self.usual(batch)
        else:
            self._differentiate(self.objective.loss, batch)
        self.ranks.total(self.shared)
        self.rate.fill_(rate)
        self.update({})
        return self.shared[-1]

    def forget(self, parameters: Iterable[Tensor]) -> None:
        """Clear the optimisers' memory of some parameters, in place."""
        for parameter in parameters:
            for optimiser in self.optimisers:
                for tensor in optimiser.state.get(parameter, {}).values():
                    tensor.zero_()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.ranks.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def state_dict(self) -> dict[str, Tensor]:
        """The state of the objective and its optimisers."""
        state = {f"objective.{name}": tensor for name, tensor in self.objective.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, tensors in optimiser.state_dict()["state"].items():
                state |= {f"optimiser{number}.{index}.{name}": tensor for name, tensor in tensors.items()}
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        def under(owner: str) -> dict[str, Tensor]:
            return {name.removeprefix(owner): tensor for name, tensor in state.items() if name.startswith(owner)}

        self.objective.load_state_dict(under("objective."))
        for number, optimiser in enumerate(self.optimisers):
            (group,) = optimiser.param_groups
            saved = {index: under(f"optimiser{number}.{index}.") for index in range(len(group["params"]))}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": saved})
            optimiser.param_groups[0]["lr"] = self.rate  # loading made a copy of it

    def _differentiate(self, function: Callable[[Batch], Tensor], batch: Batch) -> None:
        try:
            with self.autocast():
                loss = function(batch)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise InputError(
                "A step gave a process one clip, and at this frame size batch norm needs two. Use a larger batch_size."
            ) from error
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch.cat([tensor.reshape(-1) for tensor in (*gradients, loss.detach())], out=self.shared)
        self.shared /= self.ranks.count

    @torch.no_grad()
    def _update(self) -> None:
        if limit := self.objective.max_gradient:
            self.shared[:-1] *= (limit / self.shared[:-1].norm()).clamp(max=1)
        if self.weight_decay:
            kept = 1 - self.weight_decay * self.rate
            for matrix in (parameter for parameter in self.parameters if parameter.ndim > 1):
                matrix.mul_(kept)
        for optimiser in self.optimisers:
            optimiser.step()


def _repays_compiling(task: Task) -> bool:
    """On a GPU it takes about a minute, and halves the paper's step. Triton needs a C compiler for it."""
    long = task.steps * task.settings.batch_size >= COMPILE_FROM_CLIPS and task.settings.objective.endswith("_motion")
    return (
        long and task.settings.backbone in BACKBONES and task.ranks.device.type == "cuda" and bool(shutil.which("gcc"))
    )


class Graphed:
    """Runs a function a few times as it is, and from then on replays a CUDA graph of it."""

    def __init__(self, function: Callable[[Batch], None]) -> None:
        self.function, self.calls = function, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.inputs: Batch = {}

    def __call__(self, batch: Batch) -> None:
        self.calls += 1
        if self.calls == 1:
            self.inputs = {name: tensor.clone() for name, tensor in batch.items()}
        for name, tensor in batch.items():
            self.inputs[name].copy_(tensor)
        if self.calls <= WARM_UP_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream), _tuning_convolutions():
                self.function(self.inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == WARM_UP_CALLS + 1:
            capture = torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local")
            with capture, _tuning_convolutions():
                self.function(self.inputs)
        self.graph.replay()


@contextmanager
def _tuning_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms. That repays itself only for a shape that is replayed."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
