"""Exit 0 means that SB3 loads the output and trains on, whatever was edited."""

import random
import subprocess

import agents
import pytest
import stable_baselines3 as sb3
import torch
from support import Archive, migrate, run

RELEASE = ".".join(sb3.__version__.split(".")[:2])
EDITS_OF_EACH_AGENT = 60
VALUES = [
    *[
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "-0.5",
        "2.5",
        "1e30",
        "inf",
        "True",
        "False",
        "None",
        "auto",
        "auto_0",
        "'3'",
        "[]",
        "[4]",
        "{}",
    ],
    *[
        "(2, 'step')",
        "(0, 'episode')",
        "{'pi': [4]}",
        "{'eps': -1}",
        "{'momentum': 0.5}",
        "torch.nn.ReLU",
        "torch.optim.SGD",
    ],
    *[
        f"stable_baselines3.common.buffers.{name}"
        for name in ("ReplayBuffer", "DictReplayBuffer", "RolloutBuffer")
    ],
]
ARGUMENTS = [
    *[
        f"policy_kwargs.{name}"
        for name in (
            "net_arch",
            "use_sde",
            "optimizer_class",
            "optimizer_kwargs",
            "n_critics",
            "squash_output",
        )
    ],
    *[
        f"policy_kwargs.{name}"
        for name in (
            "shared_lstm",
            "log_std_init",
            "features_extractor_kwargs",
            "optimizer_kwargs.eps",
            "typo",
        )
    ],
    *[
        f"replay_buffer_kwargs.{name}"
        for name in ("handle_timeout_termination", "goal_selection_strategy", "n_sampled_goal")
    ],
]


def random_edit(draw, keys):
    key = draw.choice(keys)
    return [f"--drop={key}"] if draw.random() < 0.2 else [f"--set={key}={draw.choice(VALUES)}"]


@pytest.mark.parametrize("kind", agents.KINDS)
def test_a_random_edit_is_refused_or_trains(kind, tmp_path):
    old = agents.saved(agents.trained(kind), tmp_path)
    new = tmp_path / "new.zip"
    draw = random.Random(kind)
    keys = sorted(Archive(old).data) + ARGUMENTS
    accepted = 0
    failures = []
    for _ in range(EDITS_OF_EACH_AGENT):
        flags = random_edit(draw, keys)
        if draw.random() < 0.2:
            flags += [
                f"--drop={draw.choice(['policy', 'actor', 'critic'])}.optimizer",
                *random_edit(draw, ARGUMENTS),
            ]
        new.unlink(missing_ok=True)
        code = subprocess.run(
            ["ckpt-migrate", old, new, "--sb3", RELEASE, *flags], capture_output=True, check=False
        ).returncode
        assert (code, new.exists()) in [(0, True), (1, False), (2, False)], flags
        if code == 0:
            accepted += 1
            try:
                with pytest.MonkeyPatch.context() as patch:
                    # A bare word is a folder for tensorboard_log, and dropping a setting may ask
                    # for a long rollout.
                    patch.chdir(tmp_path)
                    patch.setattr(
                        "stable_baselines3.common.utils.configure_logger",
                        lambda *_: sb3.common.logger.Logger(None, []),
                    )
                    agents.train_on(agents.load(kind, new))
            except Exception as error:
                failures.append(f"{flags}: {error!r}")
    assert not failures
    assert accepted > EDITS_OF_EACH_AGENT / 10


def test_an_edit_that_only_its_undoing_would_settle_is_refused_without_a_command(tmp_path):
    old = agents.saved(agents.trained("sac"), tmp_path)
    said = run("ckpt-migrate", old, tmp_path / "new.zip", "--set=use_sde=True", code=1).stderr
    assert "not built for gSDE" in said
    assert "use_sde=False" not in said


def follow_advice(old, folder, *flags):
    """Runs each suggested command in turn, until one gets through."""
    done = run("ckpt-migrate", old, folder / "new.zip", *flags, code=1)
    for _ in range(2):
        done = subprocess.run(
            done.stderr.splitlines()[-1], shell=True, capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return folder / "new.zip"
    pytest.fail(done.stderr)


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("sac-her", "--drop=replay_buffer_class"),
        ("sac", "--set=optimize_memory_usage=True"),
        ("a2c", "--set=policy_kwargs.optimizer_class=torch.optim.Adam"),
    ],
)
def test_an_edit_that_breaks_is_refused_with_a_way_on(kind, edit, tmp_path):
    agents.train_on(
        agents.load(
            kind,
            follow_advice(agents.saved(agents.trained(kind), tmp_path), tmp_path, *edit.split()),
        )
    )


@pytest.mark.parametrize(
    "edit",
    [
        "replay_buffer_kwargs.goal_selection_strategy=anywhere",
        "batch_size=0",
        "learning_rate=-1",
        "gamma=2",
    ],
)
def test_a_bad_value_that_was_typed_is_refused_and_no_command_repeats_it(edit, tmp_path):
    said = run(
        "ckpt-migrate",
        agents.saved(agents.trained("sac-her"), tmp_path),
        tmp_path / "new.zip",
        "--set",
        edit,
        code=1,
    ).stderr
    assert edit.partition("=")[0] in said
    assert "ckpt-migrate" not in said


@pytest.mark.parametrize(
    "name", ["ASGD", "Adadelta", "Adagrad", "Adamax", "NAdam", "RMSprop", "Rprop", "SGD"]
)
def test_another_optimizer_starts_with_its_own_defaults(name, tmp_path):
    old = agents.saved(agents.trained("ppo"), tmp_path)
    new = agents.load(
        "ppo",
        follow_advice(old, tmp_path, f"--set=policy_kwargs.optimizer_class=torch.optim.{name}"),
    )
    defaults = {key: value for key, value in new.policy.optimizer.defaults.items() if value}
    assert {key: new.policy.optimizer.param_groups[0][key] for key in defaults} == defaults
    agents.train_on(new)


def test_the_state_of_an_optimizer_that_the_script_put_in_is_refused(tmp_path):
    model = agents.untrained("ppo")
    model.policy.optimizer = torch.optim.SGD(model.policy.parameters(), lr=3e-4, momentum=0.9)
    old = agents.saved(model.learn(16), tmp_path)
    assert "not the state of Adam" in run("ckpt-inspect", old).stdout
    new = agents.load("ppo", follow_advice(old, tmp_path))
    assert new.policy.optimizer.param_groups[0]["eps"] == 1e-5
    agents.train_on(new)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_several_parameter_groups_become_one(decay, tmp_path):
    model = agents.untrained("ppo")
    parameters = list(model.policy.parameters())
    model.policy.optimizer = torch.optim.Adam(
        [{"params": parameters[:4]}, {"params": parameters[4:], "weight_decay": decay}]
    )
    old = agents.saved(model.learn(16), tmp_path)
    new = agents.load("ppo", follow_advice(old, tmp_path) if decay else migrate(old, tmp_path))
    assert len(new.policy.optimizer.state) == (0 if decay else len(parameters))
    run("ckpt-lint", tmp_path / "new.zip")
    agents.train_on(new)


def test_sac_takes_a_new_entropy_coefficient(tmp_path):
    learned = agents.saved(agents.trained("sac"), tmp_path)
    fixed = follow_advice(learned, tmp_path, "--set=ent_coef=0.02").rename(tmp_path / "fixed.zip")
    assert agents.load("sac", fixed).ent_coef_tensor.item() == pytest.approx(0.02)
    assert (
        agents.load("sac", migrate(fixed, tmp_path, "--set=ent_coef=0.5")).ent_coef_tensor.item()
        == 0.5
    )
    (tmp_path / "new.zip").unlink()
    again = agents.load("sac", follow_advice(fixed, tmp_path, "--set=ent_coef=auto_0.25"))
    assert again.log_ent_coef.exp().item() == pytest.approx(0.25)
    agents.train_on(again)


def test_what_sb3_derives_from_a_setting_follows_it(tmp_path):
    ars = agents.load(
        "ars", migrate(agents.saved(agents.trained("ars"), tmp_path), tmp_path, "--set=n_delta=1")
    )
    assert (ars.n_top, ars.pop_size) == (1, 2)
    ppo = agents.load(
        "ppo",
        migrate(
            agents.saved(agents.trained("ppo"), tmp_path),
            tmp_path,
            "--set=policy_kwargs.optimizer_kwargs.eps=0.5",
        ),
    )
    assert ppo.policy.optimizer.param_groups[0]["eps"] == 0.5
    assert (
        sb3.SAC.load(
            migrate(
                agents.saved(agents.trained("sac"), tmp_path), tmp_path, "--set=target_entropy=auto"
            )
        ).target_entropy
        == -2
    )


def test_a_migrated_dqn_is_accepted_by_set_parameters(tmp_path):
    old = agents.saved(agents.trained("dqn"), tmp_path)
    model = agents.load("dqn", old)
    steps = model.policy.optimizer.state_dict()["state"][0]["step"]
    model.set_parameters(migrate(old, tmp_path))
    assert model.policy.optimizer.state_dict()["state"][0]["step"] == steps
