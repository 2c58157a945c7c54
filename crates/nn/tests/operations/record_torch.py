"""Writes torch.json: for each case of cases.rs, inputs of odd sizes and torch's results."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from sb3_contrib.common.torch_layers import BatchRenorm1d
from torch import Tensor, nn
from torch.nn import functional

#: A shape that begins with this has a batch. Any other is a parameter's.
B = 3
Case = tuple[list[tuple[int, ...]], Callable[..., Tensor]]

ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish "
    "RReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink"
)
UNARY = "neg abs sign floor round square exp sin cos atan erf trunc"


def lstm_along_batch(share: Tensor, weight: Tensor) -> Tensor:
    """Rows 0 and 1 are one sequence, and row 2 another. The initial states are a half."""
    weights = [torch.eye(20), weight]
    states = [torch.full((1, 1, 5), 0.5)] * 2
    runs = [share[:2, None], share[2:, None]]
    outputs = [torch.lstm(run, states, weights, False, 1, 0.0, True, False, False) for run in runs]
    return torch.cat([output[0][:, 0] for output in outputs])


def renorm(warmup_steps: int) -> Callable[..., Tensor]:
    def call(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        layer = BatchRenorm1d(4, warmup_steps=warmup_steps)
        return torch.func.functional_call(layer, {"scale": scale, "bias": bias}, (x,))

    return call


def lstm_step(share: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor) -> Tensor:
    return torch.cat(torch.lstm_cell(share, [hidden, cell], torch.eye(20), weight), 1)


def gru_step(share: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.gru_cell(share, hidden, torch.eye(15), weight, torch.zeros(15), bias)


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax(query @ key.mT / 5**0.5 + mask, -1) @ value


CASES: dict[str, Case] = {
    **{name: ([(B, 7)], getattr(nn, name)().eval()) for name in ACTIVATIONS.split()},
    **{name: ([(B, 7)], getattr(nn, name)(1)) for name in ("Softmax", "Softmin", "LogSoftmax")},
    **{name: ([(B, 7)], getattr(torch, name)) for name in UNARY.split()},
    "GELUTanh": ([(B, 7)], nn.GELU("tanh")),
    "CELU with alpha": ([(B, 7)], nn.CELU(2.0)),
    "Softplus with a threshold": ([(B, 7)], nn.Softplus(2.0, 1.0)),
    "sqrt and log": ([(B, 7)], lambda x: x.abs().sqrt().log()),
    "clamp": ([(B, 7)], lambda x: x.clamp(-0.5, 1)),
    "add": ([(B, 2, 17), (17,)], torch.add),
    "sub": ([(B, 2, 1), (B, 1, 17)], torch.sub),
    "mul": ([(B, 2, 17), (2, 1)], torch.mul),
    "div": ([(B, 17), (B, 1)], torch.div),
    "pow": ([(B, 5), (5,)], lambda x, power: x.abs() ** power),
    "max": ([(B, 5), (5,)], torch.maximum),
    "min": ([(B, 5), (B, 5)], torch.minimum),
    "select": ([(B, 5), (5,)], lambda a, b: torch.where(a < b, a * a, b)),
    "equal": ([(B, 5)], lambda x: x * (x.floor() == 0)),
    "stop_gradient": ([(B, 5)], lambda x: x * x.detach()),
    "permute": ([(B, 2, 3, 4)], lambda x: x.permute(0, 2, 3, 1).reshape(B, 6, 4).mT),
    "expand": (
        [(B, 1, 2), (4, 2)],
        lambda x, w: torch.cat([x.expand(B, 4, 2), w.expand(B, 4, 2)], 2),
    ),
    "slices": ([(B, 9)], lambda x: x[:, 1:3] * x[:, 2:4] + x[:, 6:8]),
    "pad": ([(B, 2, 3)], lambda x: functional.pad(x, (0, 0, 1, 2), value=0.5)),
    "gather": ([(B, 4, 2)], lambda x: x[:, [3, 0, 3]]),
    "embedding": ([(B, 2), (9, 4)], lambda x, table: table[x.abs().long()]),
    "one_hot": ([(B, 2), (18,)], lambda x, w: functional.one_hot(x.abs().long(), 9).flatten(1) * w),
    "sum": ([(B, 2, 3, 17)], lambda x: x.sum((1, 3), keepdim=True)),
    "amax": ([(B, 4, 3)], lambda x: x.amax(1, keepdim=True)),
    "max_along": ([(B, 4, 3)], lambda x: x.max(1, keepdim=True).values),
    "argmax": ([(B, 5)], lambda x: x * x.argmax(1, keepdim=True)),
    "softmax across": ([(B, 4, 3)], lambda x: x.softmax(1)),
    "linear": ([(B, 2, 17), (5, 17), (5,)], functional.linear),
    "narrow linear": ([(B, 17), (2, 17), (2,)], functional.linear),
    "shared linear": ([(B, 5), (5, 5)], lambda x, w: x + (x @ w.T).tanh() @ w.T),
    "matmul": ([(B, 2, 4, 5), (B, 1, 5, 2)], torch.matmul),
    "attention": ([(B, 2, 4, 5), (B, 2, 2, 5), (B, 2, 2, 2), (4, 2)], attention),
    "conv2d": (
        [(B, 2, 6, 7), (4, 2, 3, 2), (4,)],
        lambda *inputs: functional.conv2d(*inputs, 2).relu(),
    ),
    "grouped conv2d": (
        [(B, 4, 4, 5), (2, 2, 2, 2), (2,)],
        lambda *inputs: functional.conv2d(*inputs, (1, 2), 1, 2, 2),
    ),
    "max_pool2d": ([(B, 2, 5, 6)], lambda x: functional.max_pool2d(x, 3, 2, 1, (1, 2))),
    "average pooling": ([(B, 2, 5)], lambda x: functional.adaptive_avg_pool1d(x, 2)),
    "layer_norm": ([(B, 2, 5), (5,), (5,)], lambda x, *both: functional.layer_norm(x, (5,), *both)),
    "group_norm": ([(B, 4, 5), (4,), (4,)], lambda x, *both: functional.group_norm(x, 2, *both)),
    "batch_norm": (
        [(B, 4, 2), (4,), (4,)],
        lambda x, *both: functional.batch_norm(x, None, None, *both, training=True),
    ),
    "cold batch_renorm": ([(B, 4), (4,), (4,)], renorm(9)),
    "warm batch_renorm": ([(B, 4), (4,), (4,)], renorm(-1)),
    "lstm_step": ([(B, 20), (B, 5), (B, 5), (20, 5)], lstm_step),
    "gru_step": ([(B, 15), (B, 5), (15, 5), (15,)], gru_step),
    "lstm_along_batch": ([(B, 20), (20, 5)], lstm_along_batch),
}


def drawn(shape: tuple[int, ...]) -> Tensor:
    """Distinct numbers that keep off every corner, so that finite differences hold."""
    count = torch.Size(shape).numel()
    steps = torch.randperm(max(count, 48))[:count] - max(count, 48) // 2
    return ((steps + 0.5) * 4 / 2 ** max(count, 48).bit_length() * 2).view(shape)


def numbers(tensor: Tensor) -> list[float]:
    return [float(f"{x:.7g}") for x in tensor.flatten().tolist()]


def record(shapes: list[tuple[int, ...]], function: Callable[..., Tensor]) -> dict[str, Any]:
    # The shift keeps two inputs from having equal numbers.
    inputs = [(drawn(shape) + 0.01 * at).requires_grad_() for at, shape in enumerate(shapes)]
    y = function(*inputs)
    dy = (4 * torch.randn(y.shape)).round() / 4
    gradients = torch.autograd.grad(y, inputs, dy, materialize_grads=True)
    return {
        "shapes": shapes,
        "inputs": [numbers(x) for x in inputs],
        "y": numbers(y),
        "dy": numbers(dy),
        "gradients": [numbers(gradient) for gradient in gradients],
    }


def main() -> None:
    lines = []
    for name, case in CASES.items():
        torch.manual_seed(0)
        lines.append(f'"{name}": {json.dumps(record(*case))}')
    Path(__file__).with_name("torch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
