//! The core's tests. They are one program, so that a cold build compiles and links less.
//!
//! A module's name selects its tests: `cargo test -p kuring-core --test core_suite simulation::`.
//!
//! The program's global allocator is that of `allocation_counter`. It counts for each thread
//! separately, so tests that run at the same time do not disturb a measurement.
#![cfg(not(loom))]

mod compression;
mod fake_clock;
mod golden;
mod layers;
mod settings;
mod simulation;

/// Cargo does not look for tests in this folder, so a file that is not declared above would never run.
#[test]
fn every_file_in_this_folder_is_a_module() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_code = path.is_dir() || path.extension().is_some_and(|end| end == "rs");
        let is_declared = include_str!("main.rs").contains(&format!("mod {name};"));
        assert!(!is_code || is_declared || name == "main", "add `mod {name};` to tests/main.rs");
    }
}
