//! `ckpt_migrate._native`: the library's public API, for the package in `python/`.
//!
//! `_native.pyi` has the signatures. Arrays cross as bytes, so that no numpy is linked.

mod actor;
mod environments;
mod evaluate;
mod export;
mod failure;
mod programs;
mod reading;
mod run;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        actor::Actor,
        environments::native_ids,
        evaluate::evaluate,
        export::export,
        failure::Failure,
        programs::{command, inspect, lint, migrate},
        reading::{Reading, formula},
        run::Run,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
