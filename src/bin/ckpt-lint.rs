//! The program `ckpt-lint`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Lint.main()
}
