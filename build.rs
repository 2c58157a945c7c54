//! With the feature `torch`, lets the programs find libtorch without `LD_LIBRARY_PATH`, and keeps
//! its CUDA half linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_FEATURE_TORCH").is_none() {
        return;
    }
    let os = std::env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    if os != "windows"
        && let Ok(folder) = std::env::var("DEP_TCH_LIBTORCH_LIB")
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
    if os == "linux" {
        // We use no symbol of `libtorch` itself, and only through it is `libtorch_cuda` loaded.
        println!("cargo::rustc-link-arg=-Wl,--no-as-needed,-ltorch");
    }
}
