//! The program `ckpt-resume`.

fn main() -> std::process::ExitCode {
    ckpt_migrate::cli::resume::main()
}
