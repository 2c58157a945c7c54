"""Classes as users write them, for the tests of `--allow`."""

import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize


class Linear(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 3)
        self.layer = torch.nn.Linear(space.shape[0], 3)

    def forward(self, observations):
        return self.layer(observations)


class Pretrained(Linear):
    """Every copy starts with the same weights, and none learns."""

    def __init__(self, space):
        super().__init__(space)
        for parameter in self.parameters():
            parameter.requires_grad_(False).fill_(0.25)


class Wrapper(torch.nn.Module):
    """Names its weights as torch.compile does, which the oldest torch lacks."""

    def __init__(self, module):
        super().__init__()
        self._orig_mod = module

    def forward(self, inputs):
        return self._orig_mod(inputs)


class Compiling(Linear):
    def __init__(self, space):
        super().__init__(space)
        self.layer = Wrapper(self.layer)


class Placed(Linear):
    def __init__(self, space, device, dtype):
        super().__init__(space)
        self.is_on_gpu = device.type == "cuda"
        self.zero = dtype(0)


class Outer:
    class Inner(Linear):
        pass


class LateExtractor(ActorCriticPolicy):
    """Replaces its extractor after SB3 has made the pi_ and vf_ names."""

    def _build(self, schedule):
        self.features_extractor = Linear(self.observation_space)
        super()._build(schedule)


class ThirdBranch(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        super()._build_mlp_extractor()
        self.cost = torch.nn.Linear(3, self.net_arch["cost"][0])


class Trunk(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.shared_net = torch.nn.Sequential(torch.nn.Linear(3, width), torch.nn.Tanh())
        self.latent_dim_pi = self.latent_dim_vf = width

    def forward(self, features):
        return self.shared_net(features), self.shared_net(features)

    def forward_actor(self, features):
        return self.shared_net(features)

    forward_critic = forward_actor


class OwnTrunk(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Trunk(self.net_arch[0])


class FixedWidths(ActorCriticPolicy):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **{**keywords, "net_arch": [8]})


class CountingAdam(torch.optim.Adam):
    updates = 0

    def step(self, *arguments):
        self.updates += 1
        return super().step(*arguments)

    def state_dict(self):
        return {**super().state_dict(), "updates": self.updates}

    def load_state_dict(self, saved):
        self.updates = saved["updates"]
        super().load_state_dict(saved)


class Scaler(VecNormalize):
    pass


class Memory(ReplayBuffer):
    pass
