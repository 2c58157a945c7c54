"""ckpt_migrate.learn beside SB3's own."""

import copy
import io
import os
import signal
import sys

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
import scripted
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DDPG, PPO, SAC, HerReplayBuffer
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import VecNormalize
from support import LEGACY, Toy, algorithm, run

VECTOR, BOX = spaces.Box(-2, 2, (3,)), spaces.Box(-2, 1, (2,))
ON = {"n_steps": 8, "batch_size": 16}
OFF = {"learning_starts": 10, "batch_size": 8, "buffer_size": 99}
CASES = {
    "PPO": (spaces.Dict(a=VECTOR, b=spaces.Discrete(3)), BOX, {**ON, "use_sde": True}),
    "RecurrentPPO": (VECTOR, spaces.Discrete(3), ON),
    "MaskablePPO": (VECTOR, spaces.MultiDiscrete([2, 3]), ON),
    "A2C": (spaces.Box(0, 255, (5,), np.uint8), spaces.MultiBinary(2), {"n_steps": 8}),
    "TRPO": (VECTOR, BOX, ON),
    "DQN": (VECTOR, spaces.Discrete(3), {**OFF, "target_update_interval": 8}),
    "QRDQN": (spaces.Discrete(4), spaces.Discrete(3), OFF),
    "DDPG": (VECTOR, BOX, OFF),
    "TD3": (VECTOR, BOX, OFF),
    "SAC": (scripted.Reach.observation_space, BOX, {**OFF, "replay_buffer_class": HerReplayBuffer}),
    "TQC": (VECTOR, BOX, {**OFF, "use_sde": True}),
    "CrossQ": (VECTOR, BOX, OFF),
    "ARS": (VECTOR, BOX, {"n_delta": 2}),
}


def made(name, **more):
    observations, actions, settings = CASES[name]
    policy = (
        "MultiInputPolicy"
        if isinstance(observations, spaces.Dict)
        else "MlpLstmPolicy"
        if name == "RecurrentPPO"
        else "MlpPolicy"
    )
    arguments = {
        "net_arch": [8],
        **({"lstm_hidden_size": 4, "n_lstm_layers": 2} if name == "RecurrentPPO" else {}),
    }
    env = make_vec_env(lambda: Toy(observations, actions), 1 if name == "ARS" else 2)
    env = VecNormalize(env) if observations is VECTOR else env
    return algorithm(name)(policy, env, policy_kwargs=arguments, seed=0, **{**settings, **more})


class Recorder(callbacks.BaseCallback, KVWriter):
    def __init__(self):
        super().__init__()
        self.seen = []

    def note(self, hook):
        self.seen.append(
            (
                hook,
                self.n_calls,
                self.num_timesteps,
                self.model._n_updates,
                sorted(self.locals),
                sorted(self.logger.name_to_value),
            )
        )
        return True

    def write(self, values, excluded, step=0):
        self.seen.append((step, excluded.copy()))


for hook in "training_start", "rollout_start", "step", "rollout_end", "training_end":
    setattr(Recorder, f"_on_{hook}", lambda self, hook=hook: self.note(hook))
Recorder.__abstractmethods__ = frozenset()


def shapes(tree):
    if isinstance(tree, dict):
        return {key: shapes(value) for key, value in tree.items()}
    return (tree.shape, tree.dtype) if torch.is_tensor(tree) else tree


@pytest.mark.parametrize("name", CASES)
def test_a_callback_sees_what_it_sees_in_sb3(name):
    ends = []
    for learn in algorithm(name).learn, ckpt_migrate.learn:
        model, recorder = made(name), Recorder()
        model.set_logger(Logger(None, [recorder]))
        before = model.policy.parameters_to_vector()
        assert learn(model, 48, callback=recorder, log_interval=1) is model is recorder.model
        assert (model.policy.parameters_to_vector() != before).any()
        normalizer = model.get_vec_normalize_env()
        ends.append(
            (
                recorder.seen,
                shapes(model.get_parameters()),
                sorted(vars(model)),
                len(model.ep_info_buffer),
                normalizer and normalizer.obs_rms.count,
            )
        )
    for theirs, ours in zip(*ends):
        assert ours == theirs
    model.save(io.BytesIO())
    model.learn(16, reset_num_timesteps=False)


class Each(callbacks.BaseCallback):
    def __init__(self, hook, function):
        super().__init__()
        setattr(self, f"_on_{hook}", lambda: function(self) or True)

    def _on_step(self):
        return True


@pytest.mark.parametrize("name", ["PPO", "RecurrentPPO", "MaskablePPO", "A2C", "TRPO"])
def test_an_update_is_sb3s_on_the_same_rollout(name):
    """SB3's model takes each rollout over, and learns from it itself."""
    ours, theirs = (
        made(
            name,
            learning_rate=lambda left: 1e-2 * np.cos(1 - left),
            **({"use_sde": False} if name == "PPO" else {}),
        )
        for _ in range(2)
    )
    theirs._setup_learn(32)

    def follow(callback):
        theirs.rollout_buffer = copy.deepcopy(ours.rollout_buffer)
        if name == "RecurrentPPO":
            # Its minibatches begin at a random place, so only its acting is compared.
            sample = next(theirs.rollout_buffer.get())
            theirs.policy.load_state_dict(ours.policy.state_dict())
            values, log_probs, _ = theirs.policy.evaluate_actions(
                sample.observations,
                sample.actions.flatten(),
                sample.lstm_states,
                sample.episode_starts,
            )
            real = sample.mask > 0
            torch.testing.assert_close(
                [values.flatten()[real], log_probs[real]],
                [sample.old_values[real], sample.old_log_prob[real]],
                atol=1e-5,
                rtol=0,
            )
            return
        theirs._update_current_progress_remaining(ours.num_timesteps, 32)
        theirs.train()

    ckpt_migrate.learn(ours, 32, Each("rollout_end", follow))
    if name != "RecurrentPPO":
        torch.testing.assert_close(
            ours.get_parameters(),
            theirs.get_parameters(),
            atol=5e-3 if name == "TRPO" else 3e-4,
            rtol=1e-2,
        )


def test_an_off_policy_update_is_sb3s():
    settings = {
        "learning_starts": 0,
        "gradient_steps": 5,
        "buffer_size": 9,
        "policy_kwargs": {"net_arch": [8]},
        "seed": 0,
    }
    ours, theirs = (DDPG("MultiInputPolicy", scripted.OneStep(), **settings) for _ in range(2))
    torch.testing.assert_close(
        ckpt_migrate.learn(ours, 1).get_parameters(),
        theirs.learn(1).get_parameters(),
        atol=1e-5,
        rtol=1e-4,
    )


def test_what_a_callback_changes_takes_effect():
    def freeze_and_prefer(callback):
        callback.model.lr_schedule = lambda _: 0.0
        callback.model.policy.action_net.bias.data = torch.tensor([0.0, 99.0])

    model, actions = A2C("MlpPolicy", "CartPole-v1", seed=0), []
    before = model.policy.value_net.weight.clone()
    ckpt_migrate.learn(
        model,
        30,
        [
            Each("training_start", freeze_and_prefer),
            Each("step", lambda own: actions.extend(own.locals["actions"])),
        ],
    )
    assert set(actions) == {1} and torch.equal(model.policy.value_net.weight, before)

    model = made("PPO", use_sde=False)
    ckpt_migrate.learn(
        model, 64, Each("rollout_end", lambda own: setattr(own.model, "ent_coef", 1e6))
    )
    assert (model.policy.log_std > 0.011).all()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("PPO", lambda model: setattr(model, "learning_rate", 0.5), "lr_schedule"),
        ("PPO", lambda model: model.policy.optimizer.param_groups[0].update(lr=0.5), "lr_schedule"),
        ("PPO", lambda model: model.policy.value_net.requires_grad_(False), "frozen"),
        ("TQC", lambda model: setattr(model, "ent_coef", 0.5), "ent_coef"),
    ],
)
def test_a_change_that_could_not_take_effect_raises(name, change, words):
    with pytest.raises(ckpt_migrate.Error, match=words):
        ckpt_migrate.learn(made(name), 48, Each("step", lambda own: change(own.model) and None))


def test_what_only_sb3_can_train_is_refused_before_the_first_step():
    class Own(PPO):
        def train(self):
            pass

    frozen, plain = (
        made("PPO"),
        PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_class": torch.optim.Adagrad}),
    )
    frozen.policy.value_net.requires_grad_(False)
    for model, words in (
        (Own("MlpPolicy", "CartPole-v1"), "its own train"),
        (frozen, "requires_grad"),
        (plain, "Adagrad"),
    ):
        with pytest.raises(ckpt_migrate.RefusedError, match=words):
            ckpt_migrate.learn(model, 9)
        assert model._last_obs is None


def test_an_optimizer_with_a_hook_or_another_step_is_refused():
    hooked, patched = made("PPO"), made("SAC")
    hooked.policy.optimizer.register_step_post_hook(lambda *_: None)
    patched.actor.optimizer.step = lambda: None
    for model in hooked, patched:
        with pytest.raises(ckpt_migrate.RefusedError, match="an optimizer has a hook"):
            ckpt_migrate.learn(model, 9)


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda policy: policy.value_net.weight.grad, "gradients"),
        (lambda policy: torch.nn.utils.clip_grad_norm_(policy.parameters(), 9), "gradients"),
        (lambda policy: policy.action_dist.entropy(), "action_dist"),
    ],
)
def test_a_callback_never_reads_what_torch_no_longer_holds(read, words):
    model = made("PPO").learn(1)
    with pytest.raises(ckpt_migrate.RefusedError, match=words):
        ckpt_migrate.learn(model, 9, lambda *_: read(model.policy))
    assert {*map(type, model.policy.parameters())} == {torch.nn.Parameter}
    model.learn(1)


def test_sb3s_own_callbacks_run(tmp_path):
    model = PPO(
        "MlpPolicy",
        VecNormalize(make_vec_env("CartPole-v1", 4)),
        n_steps=128,
        seed=0,
        tensorboard_log=str(tmp_path),
    )
    judged = callbacks.EvalCallback(
        VecNormalize(make_vec_env("CartPole-v1", seed=0)),
        callbacks.StopTrainingOnRewardThreshold(100),
        eval_freq=512,
        n_eval_episodes=2,
        best_model_save_path=str(tmp_path),
        log_path=str(tmp_path),
    )
    saving = callbacks.CheckpointCallback(256, str(tmp_path), save_vecnormalize=True)
    ckpt_migrate.learn(
        model,
        50_000,
        [judged, saving, callbacks.StopTrainingOnMaxEpisodes(9999)],
        tb_log_name="mine",
    )
    assert judged.best_mean_reward >= 100 and model.num_timesteps < 50_000
    torch.testing.assert_close(
        PPO.load(tmp_path / "best_model.zip").get_parameters(), model.get_parameters()
    )
    assert list(tmp_path.glob("mine_1/events*")) and (tmp_path / "rl_model_1024_steps.zip").exists()


def test_resume_takes_sb3s_callbacks(tmp_path):
    SAC("MlpPolicy", gymnasium.make("Pendulum-v1"), policy_kwargs={"net_arch": [8]}, **OFF).learn(
        20
    ).save(tmp_path / "old.zip")
    resumed = ckpt_migrate.resume(
        tmp_path / "old.zip", tmp_path / "new.zip", "Pendulum-v1", 10, [recorder := Recorder()]
    )
    assert resumed.num_timesteps == 30 and recorder.n_calls == 10
    report = ckpt_migrate.inspect(tmp_path / "new.zip")
    assert report["environment"]["id"] == "Pendulum-v1" and report["n_updates"] == 20
    assert ckpt_migrate.inspect(report["replay_buffer_file"])["transitions"] == 30


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_saves_in_resume_and_then_ends_python(name, tmp_path):
    script = (
        "import ckpt_migrate, signal, sys; ckpt_migrate.resume(*sys.argv[1:], 'CartPole-v1', "
        f"10**9, lambda _: signal.raise_signal(signal.{name}))"
    )
    package = {**os.environ, "PYTHONPATH": os.path.dirname(ckpt_migrate.__path__[0])}
    run(
        sys.executable,
        "-c",
        script,
        LEGACY / "ppo-cartpole.zip",
        tmp_path / "new.zip",
        code=-getattr(signal, name),
        env=package,
    )
    assert (
        ckpt_migrate.inspect(tmp_path / "new.zip")["num_timesteps"]
        > ckpt_migrate.inspect(LEGACY / "ppo-cartpole.zip")["num_timesteps"]
    )
