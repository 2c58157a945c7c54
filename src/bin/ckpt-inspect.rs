//! The program `ckpt-inspect`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Inspect.main()
}
