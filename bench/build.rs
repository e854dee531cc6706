//! Records the compiler and the profile, for the report.

use std::env;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    let compiler = String::from_utf8(Command::new(env::var("RUSTC")?).arg("-V").output()?.stdout)?;
    let profile = match env::var("PROFILE")?.as_str() {
        "release" => "release profile",
        _ => "**debug profile: these figures mean nothing without `--release`**",
    };
    println!("cargo::rustc-env=KURING_BENCH_BUILD={}, {profile}", compiler.trim());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
