//! The program `ckpt-eval`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Eval.main()
}
