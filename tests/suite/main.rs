//! The programs and the public API, as users meet them. `tests/python` proves the results in real
//! SB3.

mod advice;
mod baseline;
mod batches;
mod edits;
mod faults;
mod fixtures;
mod folders;
mod gate;
mod inspect;
mod jobs;
mod library;
mod limits;
mod lint;
mod networks;
mod packaging;
mod platforms;
mod portable_shell;
mod properties;
mod reshape;
mod rules;
mod runs;
mod schedules;
mod sidecars;
#[cfg(unix)] // They hold the paths and the quoting of Unix.
mod snapshots;
mod support;
mod training;
mod tutorial;
mod untrusted;
mod writing;
