"""Networks as users write them in a module, which a checkpoint only names."""

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor, NatureCNN
from torch import nn

print("importing own_networks")


class Residual(BaseFeaturesExtractor):
    def __init__(self, space, width=6, norm=nn.LayerNorm, dropout=0.0):
        super().__init__(space, width)
        self.entry = nn.Linear(space.shape[0], width)
        self.block = nn.Sequential(
            nn.Linear(width, width, bias=False), norm(width), nn.Dropout(dropout)
        )
        self.register_buffer("mask", torch.tensor([0.0] * (width - 1) + [-torch.inf]))

    def forward(self, x):
        x = self.entry(x).tanh()
        return x + (self.block(x) + self.mask).softmax(1)


class Swish(nn.Module):
    def __init__(self, beta=1.0):
        super().__init__()
        self.beta = nn.Parameter(torch.tensor(beta))

    def forward(self, x):
        return torch.where(x > 5, x, x * torch.sigmoid(self.beta * x))


class Doubled(NatureCNN):
    def forward(self, x):
        return super().forward(x * 2)


class Narrow(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = MlpExtractor(self.features_dim, {"pi": [3], "vf": []}, Swish)


class Counting(Residual):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) / self.calls
