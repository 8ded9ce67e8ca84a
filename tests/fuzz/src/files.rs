//! Files that others made: bundles, and the logs of keeperguard and pi-crypto-gate.

use std::cell::RefCell;
use std::fs;

use serde_json::{Map, Value, json};
use spendgate::{Bundle, Digest, Error, Gate, Settings};
use tempfile::TempDir;

/// A ledger is verified and replaced after this many imports.
const IMPORTS_PER_LEDGER: usize = 100;

/// A tar archive. Its headers' checksums are mended, since no mutation would get past them.
pub fn bundle(input: &[u8]) {
    let mut bytes = input.to_vec();
    for header in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let Ok(bundle) = Bundle::from_bytes(&bytes) else { return };
    let again = Bundle::from_bytes(&bundle.to_bytes().unwrap()).unwrap();
    assert_eq!((again.manifest(), again.signers()), (bundle.manifest(), bundle.signers()));
    assert_eq!(
        (again.policy_version(), &again.contents().policy),
        (bundle.policy_version(), &bundle.contents().policy)
    );
}

/// Chains the lines that are objects as their tool would have, in a log that is unlike any before it.
fn rechained(text: &str, salt: usize) -> String {
    let mut previous = None::<Digest>;
    let rechain = |(seq, line): (usize, &str)| {
        let Ok(mut record) = serde_json::from_str::<Map<String, Value>>(line) else { return format!("{line}\n") };
        record.retain(|name, _| name != "hash" && name != "sig");
        record.extend([("seq".to_owned(), json!(seq)), ("salt".to_owned(), json!(salt))]);
        let mut covered = String::new();
        if let Some(link) = record.get_mut("prevHash") {
            covered = previous.map_or("genesis".to_owned(), |hash| hash.to_string());
            *link = json!(covered);
        } else if let Some(link) = record.get_mut("prev") {
            *link = json!(previous);
        }
        previous = Some(Digest::of(covered + &json!(record).to_string()));
        record.insert("hash".to_owned(), json!(previous));
        format!("{}\n", json!(record))
    };
    text.lines().enumerate().map(rechain).collect()
}

struct Site {
    root: TempDir,
    gate: Option<Gate>,
    imports: usize,
}

/// A byte that says whether to mend the hashes, then a log.
pub fn log(input: &[u8]) {
    thread_local! {
        static SITE: RefCell<Site> = Site { root: tempfile::tempdir().unwrap(), gate: None, imports: 0 }.into();
    }
    let Some((choice, log)) = input.split_first() else { return };
    SITE.with_borrow_mut(|Site { root, gate, imports }| {
        let (home, path) = (root.path().join("home"), root.path().join("log.jsonl"));
        match str::from_utf8(log) {
            Ok(text) if *choice != 0 => fs::write(&path, rechained(text, *imports)),
            _ => fs::write(&path, log),
        }
        .unwrap();
        let open = gate.get_or_insert_with(|| Gate::open(Settings::of_home(&home).unwrap()).unwrap());
        match open.import(&path, None) {
            Ok(_) => *imports += 1,
            Err(Error::Refused { .. } | Error::Config(_)) => return,
            Err(error) => panic!("{error}"),
        }
        open.status(10).unwrap();
        if *imports % IMPORTS_PER_LEDGER == 0 {
            assert_eq!(open.verify(|_, _| Ok(())).unwrap().flaw, None);
            *gate = None;
            // The compiled module stays.
            let (cache, aside) = (home.join("cache"), root.path().join("cache"));
            fs::rename(&cache, &aside).and_then(|()| fs::remove_dir_all(&home)).unwrap();
            Settings::of_home(&home).unwrap();
            fs::rename(aside, cache).unwrap();
        }
    });
}
