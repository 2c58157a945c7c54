//! The program `ckpt-resume`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Resume.main()
}
