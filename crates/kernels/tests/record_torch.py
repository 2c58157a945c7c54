"""Writes torch.json: small inputs of odd sizes, and what torch and sb3-contrib make of them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from sb3_contrib.common.torch_layers import BatchRenorm1d
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import Tensor, nn

ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid "
    "LogSoftmax Mish RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus Softshrink "
    "Softsign Tanh Tanhshrink"
)
Case = dict[str, Tensor]


def drawn(*shape: int) -> Tensor:
    """Sixteenths, which are short in JSON and exact in float32."""
    return (torch.randn(*shape) * 16).round() / 16


def both_ways(layer: nn.Module, x: Tensor) -> Case:
    for parameter in layer.parameters():
        parameter.data = drawn(*parameter.shape)
    case = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
    y = layer(x.requires_grad_())
    dy = drawn(*y.shape)
    y.backward(dy)
    case |= {f"d_{name}": parameter.grad for name, parameter in layer.named_parameters()}
    return case | {"x": x, "y": y, "dy": dy, "dx": x.grad}


def activation(name: str) -> Case:
    layer = getattr(nn, name)(**({"dim": 1} if "ax" in name or "min" in name else {})).eval()
    x = 3 * drawn(3, 7)
    x[0] = torch.tensor([0.0, 0.5, -1.0, 1.0, 6.0, 25.0, -25.0])
    case = both_ways(layer, x)
    jacobian = torch.autograd.functional.jacobian(layer, x).reshape(21, 21)
    return case | {"tangent": jacobian @ case["dy"].flatten()}


def lstm() -> Case:
    """The input's weight is the identity, so that `x` is its share of the gates."""
    layer = nn.LSTM(20, 5, bias=False)
    layer.weight_ih_l0.data = torch.eye(20)
    layer.weight_hh_l0.data = drawn(20, 5)
    case = {"x": drawn(7, 20), "hidden": drawn(7, 5), "cell": drawn(7, 5), "dy": drawn(7, 5)}
    x = case["x"].requires_grad_()
    runs = []
    for start, end in (0, 1), (1, 5), (5, 7):
        states = case["hidden"][start : start + 1], case["cell"][start : start + 1]
        runs.append(layer(x[start:end], states)[0])
    y = torch.cat(runs)
    y.backward(case["dy"])
    return case | {"weight_hh": layer.weight_hh_l0, "y": y, "dx": x.grad}


def renorm(mode: str) -> Case:
    layer = BatchRenorm1d(17, warmup_steps=-1 if mode == "warm" else 9).train(mode != "running")
    layer.ra_mean = 2 * drawn(17)
    layer.ra_var = drawn(17) ** 2
    return both_ways(layer, drawn(5, 17))


def optimizer(kind: Any, **settings: Any) -> Case:
    case = {"before": drawn(19), "gradients": drawn(3, 19)}
    weights = nn.Parameter(case["before"].clone())
    stepper = kind([weights], lr=0.1, eps=0.01, **settings)
    for gradient in case["gradients"]:
        weights.grad = gradient.clone()
        stepper.step()
    return case | {"after": weights}


def main() -> None:
    torch.manual_seed(0)
    cases = {name: activation(name) for name in ACTIVATIONS.split()}
    cases |= {f"BatchRenorm {mode}": renorm(mode) for mode in ("running", "cold", "warm")}
    cases |= {
        "Linear": both_ways(nn.Linear(17, 5), drawn(3, 17)),
        "Conv2d": both_ways(nn.Conv2d(2, 3, 3, 2), drawn(2, 2, 6, 7)),
        "LSTM": lstm(),
        "Adam": optimizer(torch.optim.Adam, betas=(0.9, 0.5), weight_decay=0.3),
        "AdamW amsgrad": optimizer(
            torch.optim.AdamW, betas=(0.9, 0.5), weight_decay=0.3, amsgrad=True
        ),
        "RMSprop": optimizer(torch.optim.RMSprop, weight_decay=0.3),
        "RMSprop centered": optimizer(torch.optim.RMSprop, centered=True, momentum=0.5),
        "RMSpropTFLike": optimizer(RMSpropTFLike),
    }
    lines = []
    for name, case in cases.items():
        arrays = {
            key: [float(f"{x:.8g}") for x in array.flatten().tolist()]
            for key, array in case.items()
        }
        lines.append(f'"{name}": {json.dumps(arrays)}')
    Path(__file__).with_name("torch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
