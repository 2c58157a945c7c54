"""The defaults of SB3's constructors. As a program it prints src/cli/page/defaults.json."""

import inspect
import json

from support import algorithm

NAMES = ["A2C", "ARS", "CrossQ", "DDPG", "DQN", "MaskablePPO", "PPO", "QRDQN", "RecurrentPPO"]
NAMES += ["SAC", "TD3", "TQC", "TRPO"]
#: They do not bear on training, or SB3 saves what it works out from them.
LEFT_OUT = {
    "device",
    "n_top",
    "policy_kwargs",
    "seed",
    "stats_window_size",
    "target_entropy",
    "tensorboard_log",
    "verbose",
}


def defaults():
    return {
        name: {
            key: parameter.default
            for key, parameter in inspect.signature(algorithm(name)).parameters.items()
            if parameter.default is not parameter.empty
            and key not in LEFT_OUT
            and not key.startswith("_")
            and "_buffer_" not in key
        }
        for name in NAMES
    }


if __name__ == "__main__":
    print(
        "{\n"
        + ",\n".join(f"  {json.dumps(name)}: {json.dumps(own)}" for name, own in defaults().items())
        + "\n}"
    )
