//! Taking over one of spendgate's own ledgers from its export.

use std::path::Path;

use serde::Serialize;

use super::Gate;
use crate::error::{Error, Result};
use crate::home::Settings;
use crate::json::Digest;
use crate::keys::PublicKey;
use crate::ledger::moving::{is_behind, not_empty, unusable};
use crate::ledger::{Head, Location, chain};

const UNSEEN: &str = "the ledger was imported; unfreeze once the one that it came from can no longer pay";

/// What moving a ledger did.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    /// The new ledger.
    pub ledger: std::path::PathBuf,
    /// How many records it has.
    pub records: u64,
    /// The last one's hash, as in the old ledger.
    pub head: Option<Digest>,
    /// The old ledger, which now refuses every record. If this home does not have it, the home is
    /// frozen instead.
    pub retired: Option<std::path::PathBuf>,
}

/// The gate on the home's other ledger that begins with this record, if it has one.
fn origin(settings: &Settings, new: &Location, first: Head) -> Result<Option<Gate>> {
    let others = settings.home.ledgers().into_iter().filter(|old| old.mode == new.mode && old != new);
    for location in others {
        let gate = Gate::inspect(settings.clone(), location)?;
        if gate.core().ledger.starts_with(first)? {
            return Ok(Some(gate));
        }
    }
    Ok(None)
}

/// Moves a ledger, record for record, from its export into the empty one that the settings name.
/// With `key`, that must be the key that signed it. The home's policy and agents go along.
pub fn move_ledger(settings: &Settings, export: &Path, key: Option<PublicKey>) -> Result<Move> {
    let (home, mut first) = (&settings.home, Head::default());
    let found = chain::verify_file(export, key, |found, _| {
        first = if found.head.count == 1 { found.head } else { first };
        found.flaw.as_ref().map_or(Ok(()), |flaw| Err(unusable(export, &flaw.detail)))
    })?;
    let (keeper, head) = (found.keeper.ok_or_else(|| unusable(export, "it holds no records"))?, found.head);
    let key_file = settings.gate_key_file.clone().unwrap_or_else(|| home.gate_key_file());
    if !key_file.exists() || settings.gate_key()?.public() != keeper.gate {
        let (gate, file) = (keeper.gate, key_file.display());
        return Err(unusable(export, &format!("only the key {gate} can continue it; copy that key to {file}")));
    }
    if settings.rail.is_some_and(|rail| rail.mode() != keeper.mode) {
        let mode = keeper.mode.name();
        return Err(Error::Config(format!("those records are from a {mode} ledger; check SPENDGATE_RAIL")));
    }

    let location = settings.location(keeper.mode)?;
    let is_empty = Gate::view(settings.clone(), location.clone())?.latest(1)?.1.count == 0;
    let old = origin(settings, &location, first)?;
    let old_location = old.as_ref().map(Gate::location);
    // A move that was cut short, before its commit or after, is finished by the same import.
    let is_resumed = old.as_ref().map_or(Ok(false), |old| old.core().ledger.has_moved(old.location(), &location))?;
    if !is_empty && !is_resumed {
        return Err(not_empty());
    }
    if let Some(old) = &old
        && old.latest(1)?.1 != head
    {
        return Err(is_behind(old.location()));
    }
    if is_empty {
        home.prepare_move(old_location, &location)?;
    }
    let new = Gate::inspect(settings.clone(), location.clone())?;
    if is_empty {
        new.core().ledger.fill(export, head, || match &old {
            Some(old) => old.core().ledger.retire(old.location(), head, &location),
            None => home.freeze(UNSEEN).and_then(|()| home.share_freeze()),
        })?;
    } else if !new.core().ledger.starts_with(head)? {
        return Err(not_empty());
    }
    home.adopt_ledger(&location)?;
    old.iter().try_for_each(|old| old.core().ledger.hand_over(old.location(), &new.core().ledger))?;
    Ok(Move {
        ledger: location.path,
        records: head.count,
        head: head.hash,
        retired: old_location.map(|old| old.path.clone()),
    })
}
