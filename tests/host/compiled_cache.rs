//! The cache holds native code, so a file is run only if it is private and whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::json;
use spendgate::Module;

use crate::publisher::{Publisher, caps, payee_cap, with};

/// A site with a cache of its own, and the files in it of the standard module and of a small rule.
fn site() -> (Publisher, PathBuf, PathBuf) {
    let site = Publisher::new();
    let settings = json!({ "rules": { "payee-cap": { "maxBaseUnits": "100" } } });
    site.publish(1, &with(caps(10, 100), settings), &["--rule", &payee_cap()]);
    let cache = site.home.join("cache");
    let shared = cache.canonicalize().unwrap();
    fs::remove_file(&cache).unwrap();
    spendgate::Home::open(&cache).unwrap();
    let [standard, rule] = [Module::standard(), Module::read(payee_cap().as_ref()).unwrap()].map(|module| {
        let names = fs::read_dir(&shared).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        let own = names.filter(|name| name.starts_with(&module.digest().to_string()) && name.ends_with(".cwasm"));
        let newest = own.max_by_key(|name| fs::metadata(shared.join(name)).unwrap().modified().unwrap()).unwrap();
        fs::copy(shared.join(&newest), cache.join(&newest)).unwrap();
        cache.join(newest)
    });
    (site, standard, rule)
}

/// A file that is not loaded is compiled afresh and replaced.
fn is_replaced(site: &Publisher, file: &Path) -> bool {
    let before = fs::metadata(file).unwrap().ino();
    site.in_force();
    fs::metadata(file).unwrap().ino() != before
}

#[test]
fn corrupt_file_is_not_loaded() {
    let (site, standard, rule) = site();
    assert!(!is_replaced(&site, &rule));
    let whole = fs::read(&rule).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 3] ^= 1;
    for damaged in [flipped, whole[..whole.len() / 2].to_vec(), Vec::new(), fs::read(standard).unwrap()] {
        fs::write(&rule, damaged).unwrap();
        assert!(is_replaced(&site, &rule));
    }
}

#[test]
fn file_that_others_can_write_is_not_loaded() {
    let (site, _, rule) = site();
    fs::set_permissions(&rule, Permissions::from_mode(0o666)).unwrap();
    assert!(is_replaced(&site, &rule));
}

#[test]
fn directory_that_others_can_write_is_not_used() {
    let (site, _, rule) = site();
    fs::set_permissions(site.home.join("cache"), Permissions::from_mode(0o777)).unwrap();
    fs::remove_file(&rule).unwrap();
    site.in_force();
    assert!(!rule.exists());
}
