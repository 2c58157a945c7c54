"""The Python end of the trainer's bridge.

All numbers are little-endian. A `Server` answers these requests:

    "h"      JSON with the count, the spaces, whether there is a Monitor, any VecNormalize, and the
             record of the environment
    "m"      bool whether the environments have action masks
    "r", uint64 seed, uint64 length of a mask or 0, bool whether all last observations are wanted,
         bool whether each episode gets the next seed, bool whether a VecNormalize stays on
             for each environment: an observation and a mask
    "s", float32 actions
             for each environment: float64 reward, uint8 flags, with MONITORED the episode's float64
             reward and length, the observation, an episode's last one if that is wanted or a
             time limit ended it, and a mask
    "g", uint64 count, float64 achieved goals, as many desired ones
             bool whether there is a compute_reward, and then its float32 rewards

An observation is its parts in the space's order: bytes for a Box of uint8, float64 for a Box whose
numbers float32 cannot hold, and float32 for any other. A mask has a byte for each choice.
"""

from __future__ import annotations

import json
import struct
from typing import Any

import numpy as np

from ._spaces import describe, packer, wire_type
from ._vec_envs import TRUNCATED, Plain, Served

MONITORED, FAILED, SUCCEEDED = 4, 8, 16
WIRE_ACTION = np.dtype("<f4")
pack_step = struct.Struct("<dB").pack


class Server:
    def __init__(self, envs: Served, record: dict[str, Any] | None) -> None:
        self.envs = envs
        actions = envs.action_space
        self.hello = {
            "count": envs.num_envs,
            "observation_space": describe(envs.observation_space),
            "action_space": describe(actions),
            "is_monitored": envs.is_monitored(),
            "wrapper": envs.wrapper(),
            "environment": record,
        }
        self.is_monitored = self.hello["is_monitored"]
        self.pack = packer(envs.observation_space, isinstance(envs, Plain))
        self.pack_last = packer(envs.observation_space, False)
        self.action_shape = (envs.num_envs, *actions.shape)
        # These are the types that SB3's policies give.
        is_choice = describe(actions).keys() & {"Discrete", "MultiDiscrete"}
        self.action_dtype = np.dtype(np.int64 if is_choice else np.float32)
        # SB3 clips to the bounds in their own type, which makes actions float64 if that is wider.
        self.has_wide_bounds = wire_type(actions) == "<f8"
        self.mask_len = 0
        self.wants_last = False

    def answer(self, request: bytes) -> bytes:
        if request[:1] == b"s":
            return self.step(request)
        if request[:1] == b"g":
            return self.goal_rewards(request)
        if request[:1] == b"h":
            return json.dumps(self.hello).encode()
        if request[:1] == b"m":
            return bytes([self.envs.has_masks()])
        seed, self.mask_len, self.wants_last, *modes = struct.unpack("<xQQ???", request)
        return self.with_masks([self.pack(each) for each in self.envs.begin(seed, *modes)])

    def step(self, request: bytes) -> bytes:
        actions = np.ndarray(self.action_shape, WIRE_ACTION, request, 1).astype(self.action_dtype)
        if self.has_wide_bounds:
            actions = actions.clip(self.envs.action_space.low, self.envs.action_space.high)
        pieces = []
        for observation, reward, end, info, last in self.envs.advance(actions):
            if not isinstance(reward, (float, int)):
                reward = np.asarray(reward).item()
            flags = end
            if end and info.get("is_success") is not None:
                flags |= SUCCEEDED if info["is_success"] else FAILED
            if self.is_monitored and "episode" in info:
                totals = info["episode"]["r"], info["episode"]["l"]
                piece = struct.pack("<dBdd", reward, flags | MONITORED, *totals)
            else:
                piece = pack_step(reward, flags)
            piece += self.pack(observation)
            if end == TRUNCATED or (end and self.wants_last):
                piece += self.pack_last(last)
            pieces.append(piece)
        return self.with_masks(pieces)

    def with_masks(self, pieces: list[bytes]) -> bytes:
        if not self.mask_len:
            return b"".join(pieces)
        masks = np.asarray(self.envs.masks(), bool)
        if masks.size != self.envs.num_envs * self.mask_len:
            raise ValueError(
                f"a mask needs {self.mask_len} entries, not the shape {masks.shape[1:]}"
            )
        return b"".join(
            piece + mask.tobytes() for piece, mask in zip(pieces, masks.reshape(len(pieces), -1))
        )

    def goal_rewards(self, request: bytes) -> bytes:
        compute_reward = self.envs.reward_function()
        (count,) = struct.unpack_from("<xQ", request)
        if compute_reward is None or not count:
            return bytes([compute_reward is not None])
        space = self.envs.observation_space["achieved_goal"]
        goals = np.frombuffer(request, "<f8", offset=9).astype(space.dtype)
        achieved, desired = goals.reshape(2, count, *space.shape[:-1], -1)
        rewards = np.asarray(compute_reward(achieved, desired, [{} for _ in range(count)]), "<f4")
        if rewards.size != count:
            raise ValueError(
                f"compute_reward must give {count} rewards for {count} goals, not {rewards.size}"
            )
        return b"\1" + bytes(rewards.tobytes())
