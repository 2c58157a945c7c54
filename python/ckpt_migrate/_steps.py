"""Runs the steps of a checked description in torch, from 1.13 on. Every name is looked up in a
table here.
"""

from __future__ import annotations

import functools
import struct
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "neg": torch.neg,
    "abs": torch.abs,
    "sign": torch.sign,
    "floor": torch.floor,
    "round": torch.round,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "log": torch.log,
    "sin": torch.sin,
    "cos": torch.cos,
    "atan": torch.atan,
    "erf": torch.erf,
}
BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "pow": torch.pow,
    "max": torch.maximum,
    "min": torch.minimum,
    "less": lambda a, b: (a < b).float(),
    "equal": lambda a, b: (a == b).float(),
}
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "CELU": functional.celu,
    "ELU": functional.elu,
    "GELU": functional.gelu,
    "GELUTanh": functools.partial(functional.gelu, approximate="tanh"),
    "Hardshrink": functional.hardshrink,
    "Hardsigmoid": functional.hardsigmoid,
    "Hardswish": functional.hardswish,
    "Hardtanh": functional.hardtanh,
    "Identity": lambda x: x,
    "LeakyReLU": functional.leaky_relu,
    "LogSigmoid": functional.logsigmoid,
    "Mish": functional.mish,
    "ReLU": torch.relu,
    "ReLU6": functional.relu6,
    "SELU": functional.selu,
    "SiLU": functional.silu,
    "Sigmoid": torch.sigmoid,
    "Softplus": functional.softplus,
    "Softshrink": functional.softshrink,
    "Softsign": functional.softsign,
    "Tanh": torch.tanh,
    "Tanhshrink": functional.tanhshrink,
}
CELLS: dict[str, Callable[..., Any]] = {
    "lstm": torch.lstm,
    "gru": torch.gru,
    "rnn_tanh": torch.rnn_tanh,
    "rnn_relu": torch.rnn_relu,
}


def activation(given: dict[str, Any], x: Tensor) -> Tensor:
    arguments = {name: float(value) for name, value in given.get("arguments", {}).items()}
    return ACTIVATIONS[given["function"]](x, **arguments)


def pad(given: dict[str, Any], x: Tensor) -> Tensor:
    later = [0, 0] * (x.dim() - 1 - given["axis"])
    return functional.pad(x, later + given["sides"], value=float(given["value"]))


def gather(given: dict[str, Any], x: Tensor, indices: Tensor) -> Tensor:
    axis = given["axis"]
    taken = x.index_select(axis, indices.long().flatten())
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def on_images(
    function: Callable[[Tensor], Tensor], x: Tensor, padding: list[list[int]], value: float
) -> Tensor:
    """Pads, and merges whatever axes come before the channels."""
    images = x.reshape(-1, *x.shape[-3:])
    if any(map(any, padding)):
        images = functional.pad(images, padding[1] + padding[0], value=value)
    result = function(images)
    return result.reshape(*x.shape[:-3], *result.shape[1:])


def conv2d(given: dict[str, Any], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # The function itself can only pad both sides alike.
    even = [min(sides) for sides in given["padding"]]
    rest = [[side - min(sides) for side in sides] for sides in given["padding"]]
    settings = given["stride"], even, given["dilation"], given["groups"]
    return on_images(lambda images: torch.conv2d(images, weight, bias, *settings), x, rest, 0.0)


def single(number: Any) -> float:
    """The shortest decimal of the greatest float32 lies above it, which torch would refuse."""
    return float(struct.unpack("f", struct.pack("f", float(number)))[0])


def max_pool2d(given: dict[str, Any], x: Tensor) -> Tensor:
    settings = given["kernel"], given["stride"], 0, given["dilation"]
    return on_images(
        lambda images: torch.max_pool2d(images, *settings), x, given["padding"], -torch.inf
    )


def average(given: dict[str, Any], x: Tensor) -> Tensor:
    axis = given["axis"]
    start, stop, divisor = x.new_tensor(given["windows"]).T
    places = torch.arange(x.shape[axis], device=x.device)[:, None]
    weights = ((start <= places) & (places < stop)) / divisor
    return (x.movedim(axis, -1) @ weights).movedim(-1, axis)


def layer_norm(
    given: dict[str, Any], x: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    shape = x.shape[x.dim() - given["axes"] :]
    return functional.layer_norm(x, shape, weight, bias, float(given["epsilon"]))


def batch_norm(given: dict[str, Any], x: Tensor, *tensors: Any) -> Tensor:
    mean, variance, weight, bias, batches = tensors
    training, momentum = given["training"], given["momentum"]
    if training and batches is not None:
        batches += 1
    if momentum is None:
        momentum = 1 / float(batches) if training else 0.0
    settings = training, float(momentum), float(given["epsilon"])
    channels = x.transpose(1, given["axis"])
    return functional.batch_norm(channels, mean, variance, weight, bias, *settings).transpose(
        1, given["axis"]
    )


def dropout(given: dict[str, Any], x: Tensor) -> Tensor:
    if not given["shared"]:
        return functional.dropout(x, given["rate"])
    shape = [1 if axis in given["shared"] else size for axis, size in enumerate(x.shape)]
    return x * functional.dropout(x.new_ones(shape), given["rate"])


def recurrent(cell: str, x: Tensor, *tensors: Tensor | None) -> Tensor:
    weights = [weight for weight in tensors[:4] if weight is not None]
    states = [state.reshape(1, -1, state.shape[-1]) for state in tensors[4:] if state is not None]
    # One layer in one direction, with the batch first. cuDNN differentiates only in training mode.
    settings = len(weights) > 2, 1, 0.0, torch.is_grad_enabled(), False, True
    first = states if cell == "lstm" else states[0]
    outputs, _, *last_cell = CELLS[cell](x.reshape(-1, *x.shape[-2:]), first, weights, *settings)
    joined = torch.cat([outputs, *(state.transpose(0, 1) for state in last_cell)], 1)
    return joined.reshape(*x.shape[:-2], *joined.shape[1:])


#: Each takes the step's own settings, and then its inputs.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "full_like": lambda value, x: torch.full_like(x, single(value)),
    "unary": lambda name, x: UNARY[name](x),
    "binary": lambda name, a, b: BINARY[name](a, b),
    "clamp": lambda bounds, x: x.clamp(*map(single, bounds)),
    "activation": activation,
    "where": lambda _, condition, a, b: torch.where(condition != 0, a, b),
    "detach": lambda _, x: x.detach(),
    "reshape": lambda shape, x: x.reshape(shape),
    "expand": lambda shape, x: x.expand(shape),
    "permute": lambda axes, x: x.permute(axes),
    "slice": lambda given, x: x.narrow(
        given["axis"], given["start"], given["stop"] - given["start"]
    ),
    "pad": pad,
    "concat": lambda given, *parts: torch.cat(parts, given["axis"]),
    "gather": gather,
    "sum": lambda axes, x: x.sum(axes, keepdim=True),
    "amax": lambda axes, x: x.amax(axes, keepdim=True),
    "max": lambda given, x: x.max(given["axis"], keepdim=True).values,
    "argmax": lambda _, x: x.argmax(-1, keepdim=True).float(),
    "softmax": lambda given, x: x.softmax(given["axis"]),
    "log_softmax": lambda given, x: x.log_softmax(given["axis"]),
    "linear": lambda _, *tensors: functional.linear(*tensors),
    "matmul": lambda _, a, b: a @ b,
    "conv2d": conv2d,
    "max_pool2d": max_pool2d,
    "average": average,
    "layer_norm": layer_norm,
    "batch_norm": batch_norm,
    "dropout": dropout,
    "recurrent": recurrent,
}


class Trace:
    """One method in one mode."""

    def __init__(self, trace: dict[str, Any]) -> None:
        self.outputs: list[int] = trace["outputs"]
        self.steps: list[tuple[str, Any, list[int | None]]] = []
        for step in trace["steps"]:
            op: dict[str, Any] = step["op"] if isinstance(step["op"], dict) else {step["op"]: None}
            [(name, given)] = op.items()
            if name == "constant":
                given = torch.tensor([*map(float, given["values"])], dtype=torch.float32).reshape(
                    given["shape"]
                )
            self.steps.append((name, given, step.get("inputs", [])))

    def run(self, inputs: list[Tensor], tensor: Callable[[int], Tensor]) -> list[Tensor]:
        rows, device = len(inputs[0]), inputs[0].device
        values: list[Tensor] = []
        for name, given, sources in self.steps:
            if name == "input":
                value = inputs[given]
            elif name == "tensor":
                value = tensor(given)
            elif name == "constant":
                value = given.to(device)
            else:
                if name in ("reshape", "expand"):
                    given = [rows if size is None else size for size in given]
                operands = [None if at is None else values[at] for at in sources]
                # Batch norm counts in its own tensor. Anything else computes in float32.
                if name != "batch_norm":
                    operands = [x if x is None else x.float() for x in operands]
                value = OPERATIONS[name](given, *operands)
            values.append(value)
        return [values[at] for at in self.outputs]
