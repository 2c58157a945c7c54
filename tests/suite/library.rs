//! What a trainer or a service does with the public API.

use ckpt_migrate::{
    Action, Checkpoint, DType, ErrorKind, Map, Policy, ReadOptions, Schedule, Space, Tensor, Value,
    WriteOptions,
};

use crate::support::{Folder, fixture, open};

#[test]
fn errors_can_be_told_apart() {
    let kind = |bytes: &[u8]| Checkpoint::from_bytes(bytes).unwrap_err().kind();
    assert_eq!(
        Checkpoint::open("absent.zip").unwrap_err().kind(),
        ErrorKind::Io
    );
    assert_eq!(kind(b"hello"), ErrorKind::NotACheckpoint);
    assert_eq!(kind(&fixture("ppo-default.zip")[..999]), ErrorKind::Damaged);
    assert_eq!(kind(&fixture("ppo-sym.zip")), ErrorKind::Refused);
    assert_eq!(
        ReadOptions::new()
            .max_size(9)
            .from_bytes(fixture("ppo-default.zip"))
            .unwrap_err()
            .kind(),
        ErrorKind::Limit
    );
}

#[test]
fn what_does_not_add_up_is_not_saved() {
    type Change = fn(&mut Checkpoint);
    let changes: [(&str, Change); 7] = [
        ("`action_net.bias` is missing", |agent| {
            agent.tensors.remove("action_net.bias");
        }),
        ("has the shape [1]", |agent| {
            agent
                .tensors
                .insert("action_net.bias", Tensor::from_f32(&[1], &[0.0]).unwrap());
        }),
        ("NaN", |agent| {
            agent
                .set_tensor(
                    "value_net.bias",
                    Tensor::from_f32(&[1], &[f32::NAN]).unwrap(),
                )
                .unwrap()
        }),
        ("contradict", |agent| {
            agent.action_space = Space::discrete(3)
        }),
        ("policy.optimizer", |agent| agent.optimizers = Map::new()),
        ("learning_rate", |agent| {
            agent.schedules.remove("learning_rate");
        }),
        ("num_timesteps", |agent| {
            agent.attributes.insert("num_timesteps", 1.into());
        }),
    ];
    let folder = Folder::new();
    for (words, change) in changes {
        let mut agent = open("ppo-default.zip");
        change(&mut agent);
        let error = agent.save(folder.path("new.zip")).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(words),
            "{words}: {error}"
        );
    }
    assert!(folder.files("").is_empty());
}

#[test]
fn a_refused_file_can_be_shown_and_not_saved() {
    let partial = ReadOptions::new()
        .examine_bytes(fixture("ppo-sym.zip"))
        .checkpoint
        .unwrap();
    assert_eq!(
        partial
            .save(Folder::new().path("new.zip"))
            .unwrap_err()
            .kind(),
        ErrorKind::Refused
    );
}

#[test]
fn a_checkpoint_can_be_saved_over_the_file_that_it_came_from() {
    let folder = Folder::new().with("agent.zip", fixture("ppo-default.zip"));
    let mut agent = Checkpoint::open(folder.path("agent.zip")).unwrap();
    agent.attributes.insert("gamma", 0.5.into());
    agent.save(folder.path("agent.zip")).unwrap();
    let again = Checkpoint::open(folder.path("agent.zip")).unwrap();
    assert_eq!(
        (again.attributes.get("gamma"), &again.tensors),
        (Some(&Value::Float(0.5)), &agent.tensors)
    );
}

#[test]
fn a_new_agent_fits_any_space() {
    let bound = |value| Tensor::from_bytes(DType::U8, &[1, 36, 36], vec![value; 36 * 36]).unwrap();
    let image = Space::bounded(bound(0), bound(255)).unwrap();
    let vector = Space::vector(&[-1.0], &[1.0]).unwrap();
    let both = Space::Dict(Map::from_iter([
        ("image", image.clone()),
        ("mode", Space::discrete(3)),
    ]));
    for (observations, actions) in [
        (image, Space::multi_binary(&[2])),
        (both, vector.clone()),
        (vector, Space::multi_discrete(&[2, 3]).unwrap()),
    ] {
        let len = observations.flat_len().unwrap();
        let folder = Folder::new();
        Checkpoint::new_ppo(observations, actions, Map::new())
            .unwrap()
            .save(folder.path("new.zip"))
            .unwrap();
        folder.run("ckpt-lint new.zip --sb3 2.0 --deny-warnings", 0);
        Policy::new(&Checkpoint::open(folder.path("new.zip")).unwrap())
            .unwrap()
            .predict(&vec![1.0; len])
            .unwrap();
    }
}

#[test]
fn a_policy_is_shared_between_threads() {
    let policy = Policy::new(&open("td3.zip")).unwrap();
    let act = || policy.predict(&[0.1, -0.2, 0.3]).unwrap();
    std::thread::scope(|scope| assert_eq!(scope.spawn(act).join().unwrap(), act()));
}

#[test]
fn a_policy_obeys_masks_and_rejects_what_does_not_fit() {
    let policy = Policy::new(&open("maskable.zip")).unwrap();
    let step = |observation: &[f32], mask: &[bool]| {
        policy.step(observation, &mut policy.memory(), Some(mask))
    };
    assert_eq!(
        step(&[1.0], &[false, false, true, true, false]).unwrap(),
        Action::Discrete(vec![2, 0])
    );
    assert_eq!(
        step(&[1.0], &[true, false, false, false, true]).unwrap(),
        Action::Discrete(vec![0, 1])
    );
    assert!(
        step(&[1.0], &[false, false, false, true, true]).is_err() && step(&[1.0], &[true]).is_err()
    );
    for observation in [&[][..], &[4.0], &[-1.0], &[f32::NAN], &[0.0, 0.0]] {
        assert!(policy.predict(observation).is_err(), "{observation:?}");
    }
}

#[test]
fn a_policy_names_the_class_that_it_cannot_run() {
    let agent = ReadOptions::new()
        .allow("__main__.Opaque")
        .unwrap()
        .from_bytes(fixture("ppo-opaque.zip"))
        .unwrap();
    let error = Policy::new(&agent).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("__main__.Opaque"),
        "{error}"
    );
}

#[test]
fn a_step_that_fails_leaves_the_memory_as_it_was() {
    let policy = ckpt_migrate::Policy::new(&open("recurrent-cuda.zip")).unwrap();
    let mut memory = policy.memory();
    for mask in [&[true][..], &[false, false]] {
        assert!(policy.step(&[0.1; 4], &mut memory, Some(mask)).is_err());
        assert_eq!(memory, policy.memory());
    }
}

#[test]
fn equality_is_exact() {
    let rate = |text: &str| Value::from(text.parse::<Schedule>().unwrap());
    assert_ne!(rate("0.001 * p"), rate("0.00100001 * p"));
    assert_ne!(Value::from(1), Value::from(1.0));
    assert_eq!(
        Value::from(vec![Some(f64::NAN), None]),
        Value::List(vec![f64::NAN.into(), Value::None])
    );

    let agent = open("ppo-closures.zip");
    let mut copy = Checkpoint::from_bytes(WriteOptions::new().to_bytes(&agent).unwrap()).unwrap();
    assert_eq!(copy, agent);
    copy.attributes.insert("gamma", 0.5.into());
    assert_ne!(copy, agent);
}

#[test]
fn an_error_of_the_system_is_the_source() {
    let error = Checkpoint::open("no/such/file.zip").unwrap_err();
    let source = std::error::Error::source(&error)
        .unwrap()
        .downcast_ref::<std::io::Error>()
        .unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotFound);
    assert_eq!(
        Folder::new()
            .run("ckpt-inspect nothing.zip", 2)
            .stderr
            .matches("(os error 2)")
            .count(),
        1
    );
}

#[test]
fn new_statistics_are_saved_with_their_agent() {
    let mut agent = open("ppo-default.zip");
    agent.statistics = Some(
        ckpt_migrate::Statistics::new(agent.observation_space.clone(), agent.action_space.clone())
            .unwrap(),
    );
    assert_eq!(
        Checkpoint::from_bytes(WriteOptions::new().to_bytes(&agent).unwrap())
            .unwrap()
            .statistics,
        agent.statistics
    );
}

#[test]
fn a_replay_buffer_is_built_saved_and_read_by_type() {
    use ckpt_migrate::{ReplayBuffer, Transitions};

    let array =
        |shape: &[usize]| Tensor::from_f32(shape, &vec![0.5; shape.iter().product()]).unwrap();
    let transitions = Transitions {
        observations: vec![array(&[4, 2, 3])],
        next_observations: vec![array(&[4, 2, 3])],
        actions: array(&[4, 2, 1]),
        rewards: array(&[4, 2]),
        dones: array(&[4, 2]),
        timeouts: array(&[4, 2]),
        position: 3,
        is_full: false,
    };
    let space = |len| Space::vector(&vec![-1.0; len], &vec![1.0; len]).unwrap();
    assert!(ReplayBuffer::new(space(2), space(1), transitions.clone()).is_err());
    let folder = Folder::new();
    ReplayBuffer::new(space(3), space(1), transitions.clone())
        .unwrap()
        .save(folder.path("buffer.pkl"))
        .unwrap();
    assert_eq!(
        ReplayBuffer::open(folder.path("buffer.pkl"))
            .unwrap()
            .transitions()
            .unwrap(),
        transitions
    );
}
