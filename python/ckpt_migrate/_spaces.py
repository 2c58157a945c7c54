"""Spaces, statistics and observations, as they cross the bridge."""

from __future__ import annotations

from typing import Any, Callable

NORMALIZER_SWITCHES = ("norm_obs", "norm_reward", "training")


def describe_array(array: Any, dtype: Any) -> dict[str, Any]:
    return {
        "dtype": dtype.name,
        "shape": array.shape,
        "bytes": list(array.astype(dtype.newbyteorder("<")).tobytes()),
    }


def describe(space: Any) -> dict[str, Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        return {
            "Box": {
                "low": describe_array(space.low, space.dtype),
                "high": describe_array(space.high, space.dtype),
            }
        }
    if isinstance(space, spaces.Discrete):
        return {
            "Discrete": {"n": int(space.n), "start": int(space.start), "dtype": space.dtype.name}
        }
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        has_start = hasattr(space, "start") and space.start.any()
        start = describe_array(space.start, space.dtype) if has_start else None
        return {
            "MultiDiscrete": {"counts": describe_array(space.nvec, space.dtype), "start": start}
        }
    if isinstance(space, spaces.MultiBinary):
        return {
            "MultiBinary": {
                "shape": [int(size) for size in space.shape],
                "is_count": isinstance(space.n, int),
            }
        }
    if isinstance(space, spaces.Dict):
        return {"Dict": [(key, describe(part)) for key, part in space.spaces.items()]}
    raise TypeError(f"SB3 cannot use the space {space}")


def describe_normalizer(normalizer: Any) -> dict[str, Any]:
    import numpy as np

    def doubles(numbers: Any) -> dict[str, Any]:
        return describe_array(np.asarray(numbers), np.dtype(np.float64))

    def moments(key: str | None, rms: Any) -> dict[str, Any]:
        return {"key": key, "mean": doubles(rms.mean), "var": doubles(rms.var), "count": rms.count}

    # A wrapper passes an attribute that it lacks on to the one below.
    observations = vars(normalizer).get("obs_rms") or {}
    if not isinstance(observations, dict):
        observations = {None: observations}
    return {
        "observation_space": describe(normalizer.observation_space),
        "action_space": describe(normalizer.action_space),
        "observations": [moments(key, rms) for key, rms in observations.items()],
        "returns": moments(None, normalizer.ret_rms),
        "clip_obs": doubles(normalizer.clip_obs),
        "clip_reward": doubles(normalizer.clip_reward),
        "gamma": float(normalizer.gamma),
        "epsilon": float(normalizer.epsilon),
        **{name: bool(getattr(normalizer, name)) for name in NORMALIZER_SWITCHES},
    }


def wire_type(space: Any) -> str:
    import numpy as np

    if not hasattr(space, "low"):
        return "<f4"
    if space.dtype == np.uint8:
        return "u1"
    return "<f4" if np.can_cast(space.dtype, np.float32) else "<f8"


def packer(space: Any, is_cast: bool) -> Callable[[Any], bytes]:
    """With `is_cast` numbers first get the space's type, as DummyVecEnv gives all but the last."""
    from numpy import asarray, dtype, prod

    if hasattr(space, "spaces"):
        parts = [(key, packer(part, is_cast)) for key, part in space.spaces.items()]
        return lambda observation: b"".join([pack(observation[key]) for key, pack in parts])
    wire = dtype(wire_type(space))
    is_cast &= wire != space.dtype
    size = int(prod(space.shape))

    def pack(observation: Any) -> bytes:
        array = asarray(asarray(observation, space.dtype) if is_cast else observation, wire)
        if array.size != size:
            raise ValueError(f"an observation of shape {array.shape} is not in {space}")
        packed: bytes = array.tobytes()
        return packed

    return pack
