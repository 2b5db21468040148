//! Links the binary statically and at a fixed address on Linux, which halves the start-up of the hook.
//!
//! `+crt-static` would need `--target` on every build, and `cargo install --git` ignores `.cargo/config.toml`.
//! So the shared libraries that `std` asks for are answered by linker scripts that name the static ones.

use std::{env, fs, io, path::Path, process::Command};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let var = |name| env::var(name).unwrap_or_default();
    if !var("TARGET").ends_with("-linux-gnu") || var("TARGET") != var("HOST") || !has_static_libc() {
        return Ok(());
    }
    let out = var("OUT_DIR");
    for library in ["c", "m", "dl", "rt", "util", "pthread", "gcc_s"] {
        let script = "GROUP(-l:libc.a -l:libm.a -l:libgcc.a -l:libgcc_eh.a)";
        fs::write(Path::new(&out).join(format!("lib{library}.so")), script)?;
    }
    // The hook's functions lie together, so that starting it touches few pages.
    let order = format!("-Wl,-T,{}/hot-code.ld", var("CARGO_MANIFEST_DIR"));
    let ordered = (var("PROFILE") == "release" && order.matches(',').count() == 2).then_some(order.as_str());
    for argument in [&format!("-L{out}"), "-static", "-no-pie"].into_iter().chain(ordered) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Some distributions package it separately; there the binary is linked in the usual way.
fn has_static_libc() -> bool {
    Command::new("cc").arg("-print-file-name=libc.a").output().is_ok_and(|found| found.stdout.starts_with(b"/"))
}
