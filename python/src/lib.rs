//! `ckpt_migrate._native`: the library's public API, for the package in `python/`.
//!
//! `_native.pyi` has the signatures. Arrays cross as bytes, so that no numpy is linked.

mod actor;
mod command;
mod environments;
mod evaluate;
mod export;
mod failure;
mod interrupt;
mod jobs;
mod keywords;
mod live;
mod reading;
mod run;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        actor::Actor,
        command::command,
        evaluate::evaluate,
        export::export,
        failure::Failure,
        jobs::{episodes_page, inspect, lint, migrate, page},
        live::Live,
        reading::{Reading, checked_network, formula},
        run::{Run, check_output, place},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
