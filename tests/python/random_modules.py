"""Writes random features extractors from the statements of random_modules.txt."""

import random
from pathlib import Path

import gymnasium
import numpy as np
import torch

LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
STATEMENTS = [line for line in LINES if line and not line.startswith("#")]
SHAPES = [(4,), (6,), (3, 4), (4, 2), (5, 6), (2, 4, 5), (4, 3, 6)]
LARGEST = 400
ROWS = 7
SOURCE = """\
import copy, math
import numpy as np, torch, torch.nn as nn, torch.nn.functional as F
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
class Net(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, {width})
        {members}
    def forward(self, x):
        {statements}
        return x{flatten}
"""


def build(members, statements, width=1, flatten=""):
    """The source and the class. It has no module, so cloudpickle saves it by value."""
    lines = ["\n".join(part).replace("\n", "\n        ") for part in (members, statements)]
    source = SOURCE.format(width=width, members=lines[0], statements=lines[1], flatten=flatten)
    scope = {"__name__": "train"}
    exec(compile(source, "train.py", "exec"), scope)
    return source, scope["Net"]


def drawn(rng, template, shape, members, rate):
    """The statement. What it registers goes into `members`."""
    body, _, words = template.rpartition("|") if "#" in template else (template, "", "")
    body = body.replace("#", rng.choice(words.split() or [""]))
    rank = len(shape)

    def member(statement):
        name = f"m{len(members)}"
        members.append(statement.replace("NAME", name))
        return f"self.{name}"

    def numbers(sizes):
        return (
            f"torch.arange({int(np.prod(sizes))}).mul({rng.uniform(1, 2):.2f}).sin().view({sizes})"
        )

    d, e = (rng.choice([axis, axis - rank]) for axis in rng.choices(range(1, rank), k=2))
    scope = {
        "one": lambda *choices: rng.choice(choices),
        "L": lambda layer: member(f"self.NAME = {layer}"),
        "P": lambda sizes, frozen=False: member(
            f"self.NAME = nn.Parameter(torch.randn({sizes}), {not frozen})"
        ),
        "B": lambda sizes, positive=False: member(
            f"self.register_buffer('NAME', torch.rand({sizes}) {'+-'[not positive]} 0.5)"
        ),
        "K": lambda sizes: member(f"self.NAME = {numbers(tuple(sizes))}"),
        "x": torch.empty(shape),
        "shape": shape,
        "r": rank,
        "c": shape[1],
        "w": shape[-1],
        "d": d,
        "e": e,
        "n": shape[d],
        "k": rng.randint(1, 5),
        "count": int(np.prod(shape[1:])),
        "order": rng.sample(range(1, rank), rank - 1),
        "flag": rng.random() < 0.6,
        "rate": rate,
    }
    return eval(f'f"""{body} """', scope).strip()


def random_extractor(seed):
    """Its source, its class, its space, and whether it has dropout."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    space = gymnasium.spaces.Box(-2, 2, rng.choice(SHAPES))
    sample = torch.randn(ROWS, *space.shape)
    rate = rng.choice([0.0, 0.0, 0.0, 0.3])
    # Without a parameter in front, no gradient would go through the first statements.
    members = [f"self.scale = nn.Parameter(torch.rand({space.shape}) + 0.5)"]
    statements, shape = ["x = x * self.scale"], tuple(sample.shape)
    # Every statement is the first to be tried for some seeds.
    wanted = [STATEMENTS[seed % len(STATEMENTS)]] * 30
    for _ in range(rng.randint(2, 6)):
        while True:
            template, more = wanted.pop() if wanted else rng.choice(STATEMENTS), [*members]
            statement = drawn(rng, template, shape, more, rate)
            statement = "y = (x * 1.7).cos() - x.flip(-1) / 3\n" * ("y" in statement) + statement
            try:
                module = build(more, [*statements, statement])[1](space)
                module.eval()(sample[:1])
                result = module(sample)
                # torch corrupts its heap in the gradient of a pooling window that is all padding.
                if result.isneginf().any():
                    continue
                (module.train()(sample) + module.scale.sum()).sum().backward()
            except Exception:
                continue
            is_batch = (
                2 <= result.dim() <= 5 and len(result) == ROWS and result.dtype == sample.dtype
            )
            if is_batch and 0 < result[0].numel() <= LARGEST and result.abs().max() < 50:
                members, statements, shape, wanted = (
                    more,
                    [*statements, statement],
                    tuple(result.shape),
                    [],
                )
                break
    source, net = build(members, statements, int(np.prod(shape[1:])), ".flatten(1)")
    return (
        source,
        net,
        space,
        rate > 0 and any(word in source for word in ("ropout", "Attention", "Encoder")),
    )
