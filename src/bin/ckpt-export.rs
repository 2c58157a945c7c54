//! The program `ckpt-export`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Export.main()
}
