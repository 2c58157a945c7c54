# shellcheck shell=bash
# Sourced by scripts/platforms.sh. Each function installs the tools for one platform under
# target/cross, and exports the variables with which cargo builds and runs for it.

cross=$PWD/target/cross
windows=x86_64-pc-windows-msvc
arm=aarch64-unknown-linux-gnu
macos=(aarch64-apple-darwin x86_64-apple-darwin)

debian_packages() {
  dpkg --status "$@" >/dev/null 2>&1 && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# Our oldest supported Rust, with the standard library of every target.
use_rust() {
  local version targets=("$windows" "$arm" "${macos[@]}")
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
  if [ ! -x "$cross/rust-$version/bin/cargo" ]; then
    micromamba create --yes --quiet --prefix "$cross/rust-$version" --channel conda-forge \
      "rust=$version" "${targets[@]/#/rust-std-}" >/dev/null
  fi
  mkdir -p "$cross/bin"
  ln -sf "$cross/rust-$version"/bin/{cargo,rustc,rustdoc} "$cross/bin"
  export PATH=$cross/bin:$PATH CARGO_TARGET_DIR=$cross/target
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
}

# MinGW's libraries stand in for Microsoft's.
use_windows_linker() {
  debian_packages gcc-mingw-w64-x86-64-win32 lld
  local lib=$cross/lib mingw name
  if [ ! -f "$lib/glue.lib" ]; then
    mkdir -p "$lib"
    mingw=$(dirname "$(x86_64-w64-mingw32-gcc -print-file-name=crt2.o)")
    for name in kernel32 ntdll userenv ws2_32 dbghelp advapi32 bcrypt mingw32 mingwex; do
      ln -sf "$mingw/lib$name.a" "$lib/$name.lib"
    done
    ln -sf "$mingw/libucrt.a" "$lib/msvcrt.lib"
    ln -sf "$(x86_64-w64-mingw32-gcc -print-libgcc-file-name)" "$lib/gcc.lib"
    x86_64-w64-mingw32-ar rcs "$lib/legacy_stdio_definitions.lib"
    # Three symbols that rustc expects of Microsoft's C runtime.
    printf '%s\n' '.globl __chkstk, _fltused, "??_7type_info@@6B@"' '__chkstk: jmp ___chkstk_ms' \
      .data '_fltused: "??_7type_info@@6B@": .quad 0' | x86_64-w64-mingw32-as -o "$lib/glue.o"
    x86_64-w64-mingw32-ar rcs "$lib/glue.lib" "$lib/glue.o" "$mingw"/{crt2,dllcrt2}.o
  fi
  local arguments=(-lldmingw {glue,msvcrt,mingw32,mingwex,gcc}.lib
    /alternatename:__image_base__=__ImageBase /alternatename:_DllMainCRTStartup=DllMainCRTStartup)
  export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER=lld-link
  export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS="-L$lib ${arguments[*]/#/-Clink-arg=}"
}

# Wine, with a Windows CPython and a virtual environment of that.
use_wine() {
  debian_packages wine wine64
  export WINEPREFIX=$cross/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase=n,b' LC_ALL=C.UTF-8
  export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER=wine
  if [ ! -d "$cross/venv" ]; then
    wineboot --init 2>/dev/null
    # Wine 8 lacks the function that Rust draws random numbers with.
    printf '%s\n' 'unsigned char SystemFunction036(void *, unsigned);' \
      'int ProcessPrng(void *out, unsigned long long len) { return SystemFunction036(out, len); }' |
      x86_64-w64-mingw32-gcc -shared -xc - -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    rm -rf "$cross/python"
    micromamba create --yes --quiet --prefix "$cross/python" --platform win-64 --channel conda-forge python=3.10 >/dev/null
    rm -rf "$cross/python/lib" # It would hide Lib.
    in_wine "$cross/python/python.exe" -m venv --without-pip "Z:$cross/venv"
  fi
  # Wine's own C runtime crashes at Ctrl-C, so Microsoft's goes beside the programs.
  mkdir -p "$CARGO_TARGET_DIR/$windows/debug"
  cp "$cross/python/ucrtbase.dll" "$CARGO_TARGET_DIR/$windows/debug"
  export WINEPATH=Z:$cross/venv/Scripts
  # Or Wine would boot again for each program.
  wineserver --wait
  wineserver --persistent=30
  wineboot >/dev/null 2>&1
}

# Windows' Python cannot start with a file or a terminal of Linux as its output.
in_wine() {
  wine "$@" 2>&1 </dev/null | cat
}

use_qemu() {
  debian_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
}

# usage: launchers EMULATOR TARGET [SUFFIX]
# Prints a folder with a script for each program of TARGET, which starts it in the emulator.
launchers() {
  local folder=$cross/launchers/$2 name
  mkdir -p "$folder"
  for name in ckpt-{eval,export,inspect,lint,migrate,resume}; do
    printf '#!/bin/sh\nexec %s "%s" "$@"\n' "$1" "$CARGO_TARGET_DIR/$2/debug/$name${3:-}" >"$folder/$name"
    chmod +x "$folder/$name"
  done
  echo "$folder"
}

# usage: windows_wheel PROFILE FOLDER
# maturin would download Microsoft's libraries for this target, so it only writes the metadata.
windows_wheel() {
  local tools stage
  tools=$(scripts/venv.sh wheels)/bin
  stage=$(mktemp -d)
  cargo build --locked --quiet --profile "$1" --target "$windows" --package ckpt-migrate-python
  "$tools/maturin" pep517 write-dist-info --metadata-directory "$stage" --interpreter "$tools/python" >/dev/null
  sed -i 's/^Tag: .*/Tag: cp38-abi3-win_amd64/' "$stage"/*.dist-info/WHEEL
  mkdir -p "$stage/ckpt_migrate" "$2"
  cp python/ckpt_migrate/*.{py,pyi,typed} "$stage/ckpt_migrate"
  cp "$CARGO_TARGET_DIR/$windows/${1/dev/debug}/_native.dll" "$stage/ckpt_migrate/_native.pyd"
  "$tools/wheel" pack --dest-dir "$2" "$stage"
  rm -r "$stage"
}
