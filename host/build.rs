//! Hashes the standard module once, so that no process has to at its start.

use std::{env, fs, path::Path};

use sha2::{Digest, Sha256};

const MODULE: &str = "../policies/standard.wasm";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={MODULE}");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("standard.sha256"), Sha256::digest(fs::read(MODULE)?))?)
}
