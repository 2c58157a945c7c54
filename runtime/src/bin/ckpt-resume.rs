//! The program `ckpt-resume`, linked to libtorch.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Resume.main()
}
