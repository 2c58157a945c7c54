//! The one table of rules. Every output format and `docs/rules.md` are made from it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// How much a finding matters to a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// It tells what a migration does, and is no fault of the file. `ckpt-lint` leaves it out.
    Note = -1,
    /// Worth knowing; the file may still be fine for you.
    Warning,
    /// The file holds or names code, is broken, or fails on an SB3 release that was asked for.
    Error,
}

macro_rules! rules {
    ($(
        $variant:ident $id:literal $severity:ident $summary:literal $why:literal $fix:literal;
    )*) => {
        /// A kind of finding, with an id that never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $summary] $variant),*
        }

        impl Rule {
            /// Every rule, in the order of the documentation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The stable id, such as `bytecode`.
            pub fn id(self) -> &'static str {
                match self { $(Self::$variant => $id),* }
            }

            /// The severity when no oldest SB3 release is asked for.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }

            /// What the rule finds, in one line.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }

            /// Why that matters.
            pub fn why(self) -> &'static str {
                match self { $(Self::$variant => $why),* }
            }

            /// What to do about it. `spell` writes the name of an option, such as `drop`, for the front end.
            pub fn fix(self, spell: impl Fn(&str) -> String) -> String {
                // The table has each option in braces.
                let pieces = match self { $(Self::$variant => $fix),* }.split(['{', '}']);
                let spelled = |(position, piece): (usize, &str)| {
                    if position % 2 == 1 { spell(piece) } else { piece.to_owned() }
                };
                pieces.enumerate().map(spelled).collect()
            }
        }
    };
}

rules! {
    Bytecode "bytecode" Error
        "The file holds CPython bytecode."
        "It runs with your rights when the model is used, and can crash any other Python version."
        "Migrate the file. A pure function of progress becomes a formula. Replace any other with {set}.";
    UnknownName "unknown-name" Error
        "A pickle names something outside the table of known names."
        "Loading imports that name and may call it, so it runs code that the file chose."
        "Migrate with {drop} or {set} for the key.";
    DangerousName "dangerous-name" Error
        "A pickle names something that reaches the system, such as `os.system` or `eval`."
        "No checkpoint needs it, and loading the file in Python may run it."
        "Do not load the file in Python. It is safe to migrate it with {drop} or {set} for the key.";
    HiddenCall "hidden-call" Error
        "A pickle makes a call whose result it discards, or that no file saved by SB3 makes in that place."
        "Python's own pickler does not write this, so the file was edited to do something on load."
        "Do not load the file in Python. It is safe to migrate it with {drop} or {set} for the key.";
    UserClass "user-class" Error
        "The model needs a class of yours that could not be recovered, and was not allowed."
        "Loading runs that class's code, and fails wherever it cannot be imported."
        "For a network, give the module that defines it with {import}. To keep a class by name, \
         give it with {allow}, as `NAME=module.Name` if it has moved.";
    UnreadMember "unread-member" Error
        "The archive has a member that is no part of the checkpoint, and that Python may unpickle."
        "It was not checked. SB3 reads a member `data` at the top of any zip, and every member \
         that ends with `.pth`."
        "Migrate the file, which leaves the member out.";
    NonFinite "non-finite" Error
        "A weight, optimizer moment or statistic is NaN or infinite."
        "Training had diverged: the policy gives NaN and cannot recover."
        "Go back to an earlier checkpoint. If only the optimizer is affected, {drop} resets \
         its state.";
    ShapeMismatch "shape-mismatch" Error
        "The tensors contradict the spaces or the network settings."
        "SB3 builds the network from those settings and then cannot load the weights."
        "Correct the setting with {set}. If the environment has changed, {observations} and \
         {actions} adapt the agent to it.";
    OptimizerMismatch "optimizer-mismatch" Error
        "The optimizer state does not fit the parameters or the optimizer's class, or has a negative second moment."
        "Loading or the first update fails."
        "Migrate with {drop} for that optimizer, which resets its state.";
    PartsDisagree "halves-disagree" Error
        "The portable part and the SB3 part of an archive hold different models."
        "Python and Rust would load different things from the same file."
        "Remove the part that you do not want (`manifest.json` and `*.safetensors`, or the \
         rest), then migrate.";
    Unreadable "unreadable" Error
        "The file is empty, cut off, damaged, over a limit or not a checkpoint."
        "It could not be checked, which is not the same as clean."
        "The message says what the file is and how to get the real one.";
    DeviceTensor "device-tensor" Warning
        "Tensors are tagged for a GPU."
        "Inside `data` they escape `map_location`, so the file fails to load on a machine \
         without that device."
        "Migrate the file. The values stay the same, bit for bit.";
    GymSpace "gym-space" Warning
        "A space comes from the retired `gym` package."
        "SB3 2 loads it only with `gym` and `shimmy` installed."
        "Migrate the file.";
    NumpyPrivate "numpy-private" Warning
        "A pickle names one of numpy 2's private modules."
        "numpy 1, which SB3 needs up to 2.4, has no `numpy._core`."
        "Migrate the file.";
    RandomGenerator "random-generator" Warning
        "A space holds a pickled numpy random generator."
        "Its constructor differs between numpy releases, so it fails to load in others."
        "Migrate the file, which leaves the generator out.";
    NewerFeature "newer-feature" Warning
        "The file uses something that older SB3 releases lack."
        "It fails to load in them."
        "Migrate the file. Where the model itself needs the feature, name a newer release with {sb3}.";
    Outdated "outdated" Warning
        "The file uses a layout or setting that current SB3 no longer takes."
        "It fails to load there, or loads as another network."
        "Migrate the file.";
    ZooClass "zoo-class" Warning
        "A schedule is one of RL Zoo's classes."
        "The file loads only where `rl_zoo3` is installed."
        "Migrate the file.";
    PlatformObject "platform-object" Warning
        "A value is a `pathlib` path, a GPU's torch device, a numpy scalar in a `.pth` member, \
         or a schedule that gives numpy's numbers."
        "It loads only on some systems, or not under torch's `weights_only`."
        "Migrate the file, which makes it a string, the CPU or a plain number.";
    UnsupportedValue "unsupported-value" Warning
        "A value is harmless but has no portable form."
        "The file cannot be migrated with it."
        "Migrate with {drop} or {set} for the key.";
    Repacked "repacked" Warning
        "The archive was unpacked or zipped again."
        "SB3 cannot load it with a top folder, macOS companions, a zip around it or a byte order \
         mark."
        "Migrate the file.";
    ExtraMember "extra-member" Warning
        "The archive has members that SB3's own algorithms do not save."
        "Notes are not carried over, and extra weights load only into the subclass that saved them."
        "Keep notes beside the archive. Leave extra weights out with {drop}.";
    HomePath "home-path" Warning
        "The file holds a path of the machine that saved it."
        "It shows a user's name, and `tensorboard_log` writes there on resume."
        "Migrate the file. For an attribute of your own, add {drop}.";
    ZeroLearningRate "zero-learning-rate" Warning
        "The learning rate or the clip range is always zero."
        "The usual `custom_objects` recipe leaves this behind, and training then changes nothing."
        "Migrate the original file instead, or give the value back with {set}.";
    ScheduleMismatch "schedule-mismatch" Warning
        "`learning_rate` and `lr_schedule` differ."
        "SB3 rebuilds the second from the first on load, so a resumed run uses another rate than \
         the saved run did."
        "Migrating keeps `learning_rate`, as SB3 does. To keep the other, pass it to {set}.";
    MissingStatistics "missing-statistics" Warning
        "The model was trained with `VecNormalize`, and the statistics are not in the archive."
        "Without them the agent sees other inputs than it learned on, and plays badly."
        "Migrate the file, which takes its sidecar file along. If that is elsewhere, name it with {vecnormalize}.";
    ScheduleTable "view-table" Warning
        "A schedule is a table in the SB3 part, or one of SB3's classes that differs below \
         progress 0. Only migration reports this."
        "Without code, SB3 can be given nothing else. The portable part keeps the exact formula."
        "Nothing, unless the table was refused: then write the format `portable`, or give a simpler \
         schedule to {set}.";
    ObservationBounds "observation-bounds" Warning
        "The observation space is that of CartPole before Gymnasium 1.0, with the largest \
         float32 on its unbounded axes."
        "Today's CartPole has infinity there, so `load(env=...)` says that the observation \
         spaces do not match."
        "Migrate the file. For SB3 before 2.4, name your release with {sb3}, which keeps the old bounds.";
    BadSetting "bad-setting" Error
        "A setting has a value that SB3 cannot load or train with."
        "`load` or `learn` raises an error, or never returns."
        "Correct it with {set}, or use {drop} for SB3's default.";
    OddSetting "odd-setting" Warning
        "A setting is far outside its usual range, or has no effect."
        "SB3 loads it, but training may diverge, fail later or ignore it. An edit that sets such a value is refused."
        "Correct it with {set}.";
    LargeBuffer "large-buffer" Warning
        "The rollout or replay buffer takes more than 16 GiB."
        "SB3's `load` allocates it in full, and fails with `MemoryError` on a smaller machine."
        "Lower `n_steps` or `buffer_size` with {set}. {slim} does so for an agent that only acts.";
    EnvImport "env-import" Error
        "`data` names an environment, which SB3 never saves."
        "`load` without `env=` hands it to `gymnasium.make`, which imports any module that is \
         named before a colon."
        "Migrate the file, which leaves it out.";
    ZooConfig "zoo-config" Error
        "RL Zoo's config.yml or args.yml holds more than plain settings."
        "RL Zoo reads them with YAML's unsafe loader, passes `normalize` to `eval`, and imports \
         the wrappers that they name."
        "Read the file and remove that part. If a wrapper is yours, name it with {allow}.";
    StatisticsMismatch "statistics-mismatch" Warning
        "The `VecNormalize` statistics have not seen the steps that the model has."
        "They may be from another run, or another point of this one, and the agent then sees \
         other inputs than it learned on."
        "Give the statistics that were saved with this model to {vecnormalize}.";
    TypeChanged "type-changed" Note
        "A value gets another Python type, as when a numpy scalar becomes a number. Only \
         migration reports this."
        "It still compares equal, so only code that asks for the type can tell."
        "Nothing, unless your code needs the old type: then convert the value after loading.";
    UncheckedClass "unchecked-class" Note
        "A class of yours decides what fits, so that part was copied without a check. Only \
         migration reports this."
        "SB3 loads the archive only if the class builds the same layers or state as when it was \
         saved."
        "Load the archive once in SB3 before you delete the original.";
    RecoveredNetwork "recovered-network" Error
        "The policy has a class of yours, whose network is recovered as data."
        "Loading the file runs that class's code. Its bytecode fails in other versions of Python."
        "Migrate the file. Stock SB3 then builds the network with ckpt-migrate's wheel.";
    FollowsEdit "follows-edit" Note
        "An edit changes a second value, which SB3 derives from the first and also saves. Only \
         migration reports this."
        "SB3 would otherwise load the old value over yours, or fail."
        "Nothing.";
    PolicyFile "policy-file" Warning
        "The file is from `policy.save()`. Its pickle names only known classes."
        "It holds none of the algorithm, so it cannot be migrated, and it may fail to load with \
         another numpy or Gymnasium."
        "Keep the .zip that `model.save()` writes as well.";
    Sidecar "side-file" Note
        "The checkpoint has a sidecar file. Only migration reports this."
        "SB3 keeps statistics and replay buffers in files of their own, which are easily left \
         behind or mixed up."
        "The message names the file and says what became of it.";
    Reshaped "reshaped" Note
        "The agent has been adapted to other observations or actions. Only migration reports this."
        "Adding a feature or an action leaves the agent's behaviour as it was. Dropping one changes it."
        "Evaluate the agent in the new environment. A replay buffer that cannot follow is left out, and a resume then refills a new one.";
    Slim "slim" Note
        "A slim archive leaves out something that only training needs. Only migration reports this."
        "The agent acts as before, but training would not resume from where it stopped."
        "Keep the original to resume from.";
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|rule| rule.id() == id)
            .ok_or_else(|| {
                let ids: Vec<_> = Self::ALL.iter().map(|rule| rule.id()).collect();
                Error::invalid(format!(
                    "there is no rule `{id}`; the rules are {}",
                    ids.join(", ")
                ))
            })
    }
}
