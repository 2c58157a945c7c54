//! The program `ckpt-migrate`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::Program::Migrate.main()
}
