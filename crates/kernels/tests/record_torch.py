"""Writes torch.json: small inputs of odd sizes, and what the optimizers make of them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import Tensor, nn

Case = dict[str, Tensor]


def drawn(*shape: int) -> Tensor:
    """Sixteenths, which are short in JSON and exact in float32."""
    return (torch.randn(*shape) * 16).round() / 16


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
    cases = {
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
