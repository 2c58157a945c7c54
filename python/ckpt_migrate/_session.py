"""One call of learn(): our runtime in place of a live model's networks and of its `train`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import recursive_getattr

from . import _native, _unsaved
from ._call import Call
from ._errors import Error, RefusedError
from ._mirror import Mirror
from ._options import reading

#: What the algorithms' `train` reads of a model, apart from its schedules.
SETTINGS = (
    "batch_size",
    "cg_damping",
    "cg_max_steps",
    "ent_coef",
    "line_search_max_iter",
    "line_search_shrinking_factor",
    "max_grad_norm",
    "n_critic_updates",
    "n_epochs",
    "normalize_advantage",
    "policy_delay",
    "sub_sampling_factor",
    "target_entropy",
    "target_kl",
    "target_noise_clip",
    "target_policy_noise",
    "target_update_interval",
    "tau",
    "top_quantiles_to_drop_per_net",
    "vf_coef",
)
#: The runtime needs these too. Any other attribute that is no number stays in Python.
OBJECTS = (
    "action_space",
    "observation_space",
    "policy_class",
    "policy_kwargs",
    "train_freq",
    "ent_coef",
)
SCHEDULES = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "delta_std_schedule")


class Session:
    def __init__(self, model: Any, is_watched: bool, threads: int | None) -> None:
        self.model, self.threads = model, threads
        #: Whether a callback can see or change the model meanwhile.
        self.is_watched = is_watched
        #: Whether the runtime is ahead of torch's weights, and of its optimizers.
        self.has_newer_weights = self.has_newer_moments = False
        self.policy = model.policy
        self.check_model()
        self.layers = self.structure()
        self.rates = self.learning_rates()
        self.start()

    def check_model(self) -> None:
        model = self.model
        if model.device.type != "cpu":
            raise RefusedError(
                f"learn() trains on the processor, and the model is on {model.device}; make it "
                "with device='cpu'"
            )
        buffer = getattr(model, "rollout_buffer", None)
        for owner, name in [(model, "train"), (buffer, "get"), (buffer, "_get_samples")]:
            function = getattr(owner, name, None)
            if function is not None and not function.__module__.startswith(
                ("stable_baselines3.", "sb3_contrib.")
            ):
                raise RefusedError(
                    f"{type(owner).__name__} has its own {name}(), which only SB3 can run; use "
                    "model.learn()"
                )
        fresh = _unsaved.rebuilt(model)
        changes = [
            *self.hooks(),
            *_unsaved.changed_layers(self.policy, fresh),
            *_unsaved.changed_freezing(self.policy, fresh),
        ]
        if changes:
            raise RefusedError(f"{changes[0]}, which only SB3 can follow; use model.learn()")

    def start(self) -> None:
        """Builds the runtime from the model as it is now."""
        self.settings = self.fingerprint()
        bare = copy.copy(self.model)
        # The names of the others still show which algorithm it is.
        kept = {
            *OBJECTS,
            *(name.partition(".")[0] for names in bare._get_torch_save_params() for name in names),
        }
        for key, value in vars(self.model).items():
            if key in SCHEDULES:
                vars(bare)[key] = None if value is None else 0.1
            elif key.endswith("_buffer_kwargs"):
                vars(bare)[key] = {}
            elif key not in kept and not isinstance(value, (int, float, np.number)):
                vars(bare)[key] = None
        with Call() as call:
            call.subject = "the model"
            path = call.temporary("model.zip", "the model")
            bare.save(path, exclude=["exploration_schedule", "lr_schedule", "_last_lstm_states"])
            options = reading(call, False, (), None, (), None, _unsaved.code_of(self.model))
            # SB3's `seed` has set numpy's generator.
            self.live = _native.Live(path, options, int(np.random.randint(2**31)), self.threads)
        self.mirror = Mirror(self.model, self.live)

    def optimizers(self) -> list[Any]:
        names = [
            name for name in self.model._get_torch_save_params()[0] if name.endswith("optimizer")
        ]
        return [recursive_getattr(self.model, name) for name in names]

    def hooks(self) -> list[str]:
        hooked = filter(_unsaved.has_step_hook, self.optimizers())
        return [*_unsaved.hooks(self.model.policy), *("an optimizer has a hook" for _ in hooked)]

    def groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers() for group in optimizer.param_groups]

    def fingerprint(self) -> list[Any]:
        """A change of these builds the runtime anew."""
        own = vars(self.model)
        groups = [
            {key: value for key, value in group.items() if key not in ("lr", "params")}
            for group in self.groups()
        ]
        fixed_entropy = own.get("ent_coef_tensor")
        return [
            [own.get(name) for name in SETTINGS],
            groups,
            [*map(id, self.optimizers())],
            id(own.get("log_ent_coef")),
            fixed_entropy is None or float(fixed_entropy),
        ]

    def structure(self) -> list[Any]:
        """A change of these is an error."""
        modules = [
            (id(module), _unsaved.settings(module)) for module in self.model.policy.modules()
        ]
        tensors = [
            (id(parameter), parameter.requires_grad) for parameter in self.model.policy.parameters()
        ]
        return [modules, tensors, self.hooks()]

    def learning_rates(self) -> tuple[Any, Any, Any, list[float]]:
        model = self.model
        return (
            model.learning_rate,
            model.lr_schedule,
            vars(model).get("ent_coef"),
            [group["lr"] for group in self.groups()],
        )

    def follow_callbacks(self) -> None:
        """Whatever they have changed takes effect, or raises."""
        model = self.model
        if self.structure() != self.layers:
            raise RefusedError(
                "a callback has changed the policy's layers, hooks or frozen parameters, which "
                "only SB3 can follow"
            )
        rate, schedule, ent_coef, group_rates = self.rates
        now = model.lr_schedule(model._current_progress_remaining)
        is_set_in_vain = model.learning_rate not in (rate, now) and model.lr_schedule is schedule
        has_other_state = self.mirror.has_other_optimizer_state()
        is_overwritten = any(
            group["lr"] not in (old, now) for group, old in zip(self.groups(), group_rates)
        )
        if is_set_in_vain or (is_overwritten and not has_other_state):
            raise Error(
                "a callback has set a learning rate where SB3 would ignore it; set "
                "model.lr_schedule"
            )
        is_entropy_changed = self.fingerprint()[-2:] != self.settings[-2:]
        if hasattr(model, "log_ent_coef") and model.ent_coef != ent_coef and not is_entropy_changed:
            raise Error(
                "a callback has set ent_coef, which SB3 reads only once; set ent_coef_tensor, or "
                "log_ent_coef if that is learned"
            )
        if has_other_state or self.fingerprint() != self.settings:
            self.start()

    def flat(self, observations: Any) -> bytes:
        """Rows of float32, from tensors or arrays."""
        if isinstance(observations, dict):
            parts = [np.asarray(observations[key], np.float32) for key in self.live.keys]
            sizes = [
                int(np.prod(self.model.observation_space[key].shape)) for key in self.live.keys
            ]
            rows = [part.reshape(-1, size) for part, size in zip(parts, sizes)]
            observations = np.concatenate(rows, axis=1)
        array = observations.numpy() if type(observations) is torch.Tensor else observations
        packed: bytes = array.astype(np.float32, copy=False).tobytes()
        return packed

    def memory(self, actor: Any, critic: Any) -> Any:
        """From hidden and cell states that end in the axes layer, environment and unit, to one row
        for each environment.
        """
        pairs = [actor] if self.policy.lstm_critic is None else [actor, critic]
        layers = np.concatenate(
            [np.stack([np.asarray(state) for state in pair], -2) for pair in pairs], -4
        )
        return np.moveaxis(layers, -4, -3).astype(np.float32)

    def train(self, stand_in: Any, gradient_steps: int = 0, batch_size: int = 0) -> None:
        model = self.model
        if self.is_watched:
            self.follow_callbacks()
        self.mirror.push_weights()
        stand_in._update_learning_rate(self.optimizers())
        self.rates = self.learning_rates()
        if len({*self.rates[-1]}) > 1:
            raise RefusedError(
                "learn() trains all parameters at one learning rate; use model.learn()"
            )
        clips = [getattr(model, name, None) for name in ("clip_range", "clip_range_vf")]
        clip, clip_vf = (each and float(each(model._current_progress_remaining)) for each in clips)
        self.live.begin(model._n_updates, float(self.rates[-1][0]), clip, clip_vf)
        # After Ctrl-C torch gets the steps so far, as in SB3. After a failure it keeps what it has.
        self.has_newer_weights = self.has_newer_moments = True
        try:
            for step in range(gradient_steps):
                self.live.learn_sample(step, self.sample(batch_size))
            if not gradient_steps:
                self.live.learn_rollout(
                    model.rollout_buffer.n_envs, self.rollout(model.rollout_buffer)
                )
            model._n_updates, logged = self.live.finish()
        except _native.Failure:
            self.has_newer_weights = self.has_newer_moments = False
            raise
        self.catch_up(self.is_watched)
        for tag, value in logged:
            # The model has logged its rate, and an off-policy one logs gSDE's deviation itself.
            if tag != "train/learning_rate" and not (gradient_steps and tag == "train/std"):
                model.logger.record(tag, value)
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

    def catch_up(self, with_optimizers: bool) -> None:
        """Gives torch the last finished update."""
        if self.has_newer_weights:
            self.mirror.pull_weights()
            self.has_newer_weights = False
        if self.has_newer_moments and with_optimizers:
            self.mirror.pull_optimizers()
            self.has_newer_moments = False

    def sample(self, batch_size: int) -> list[bytes]:
        model = self.model
        sample = model.replay_buffer.sample(batch_size, env=model._vec_normalize_env)
        discounts = getattr(sample, "discounts", None)
        discounts = (1 - sample.dones.numpy()) * (
            model.gamma if discounts is None else discounts.numpy()
        )
        return [
            *map(
                self.flat,
                (
                    sample.observations,
                    sample.actions,
                    sample.next_observations,
                    sample.rewards,
                    discounts,
                ),
            )
        ]

    def rollout(self, buffer: Any) -> dict[str, bytes]:
        if buffer.generator_ready:
            raise RefusedError(
                "a callback has called the rollout buffer's get(), which reorders it; use "
                "model.learn()"
            )
        arrays = {
            name: self.flat(getattr(buffer, name))
            for name in ("actions", "log_probs", "rewards", "values", "advantages", "returns")
        }
        arrays["starts"] = buffer.episode_starts.astype(bool).tobytes()
        if getattr(buffer.observations, "dtype", None) == np.uint8:
            arrays["pixels"] = buffer.observations.tobytes()
        else:
            arrays["observations"] = self.flat(buffer.observations)
        if hasattr(buffer, "action_masks"):
            arrays["masks"] = buffer.action_masks.astype(bool).tobytes()
        if hasattr(buffer, "hidden_states_pi"):
            memory = self.memory(
                (buffer.hidden_states_pi, buffer.cell_states_pi),
                (buffer.hidden_states_vf, buffer.cell_states_vf),
            )
            memory[buffer.episode_starts.astype(bool)] = 0
            arrays["memory"] = memory.tobytes()
        return arrays
