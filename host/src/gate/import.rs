//! Taking over a predecessor's history.

use std::fs;
use std::path::Path;

use serde::Serialize;
use uuid::Uuid;

use super::Gate;
use crate::action::{Class, Effect};
use crate::bundle::Bundle;
use crate::error::{Error, Result};
use crate::event::{Ending, Event, Inherited};
use crate::json::Digest;
use crate::keys::PublicKey;
use crate::ledger::chain::{self, Tool};
use crate::module::Policy;
use crate::predecessor::Payments;
use crate::request::{Purpose, Request};
use crate::{files, text};

/// What an import took over.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    /// Who wrote the log.
    pub tool: Tool,
    /// How many records it has.
    pub records: u64,
    /// How many of them had been imported before.
    pub already_imported: u64,
    /// Payments that were paid.
    pub settled: usize,
    /// Attempts that may have paid. They count as spent and are never resent.
    pub unknown: usize,
    /// Attempts that reverted onchain.
    pub failed: usize,
    /// What now counts as spent, as one effect for each asset.
    #[serde(skip)]
    pub counted: Vec<Effect>,
}

/// The fingerprint that a request with this one effect would have, so that a reworded retry is
/// held. keeperguard's zero may hide a token transfer, of which nothing is known.
fn fingerprint(policy: &mut Policy, effect: &Effect) -> Option<Digest> {
    let mut request = Request::transfer(effect.chain_id, effect.counterparty.to_string(), effect.amount.to_string());
    request.token = effect.asset.token.map(|token| token.to_string());
    if effect.class == Class::Allowance || effect.amount.0.is_zero() {
        return None;
    }
    policy.prepare(&request.because(Purpose::default())).outcome.ok()?.fingerprint
}

impl Import {
    fn count(&mut self, payment: &Inherited) {
        *match payment.ending {
            Ending::Settled => &mut self.settled,
            Ending::Unknown => &mut self.unknown,
            Ending::Failed => &mut self.failed,
        } += 1;
        for effect in payment.effects.iter().filter(|effect| effect.spends() && payment.ending != Ending::Failed) {
            match self.counted.iter_mut().find(|sum| sum.asset.token == effect.asset.token) {
                Some(sum) => sum.amount = sum.amount.saturating_add(effect.amount),
                None => self.counted.push(effect.clone()),
            }
        }
    }
}

impl Gate {
    /// Imports the log that the settings name or that lies at its default path, if it has grown.
    pub fn import_predecessor(&self) -> Result<()> {
        let Some(path) = self.settings().predecessor_log(self.location().mode) else { return Ok(()) };
        let (file, bytes) = describe_file(path)?;
        let is_imported = |known: &crate::ledger::Imported| known.file == file && known.bytes == bytes;
        if bytes > 0
            && !self.core().ledger.read(|transaction| Ok(transaction.standing().imports.values().any(is_imported)))?
        {
            self.import(path, None)?;
        }
        Ok(())
    }

    /// Verifies a log of keeperguard or pi-crypto-gate and takes over its payments, all or none.
    /// Records that were imported before are skipped. The file is never written to.
    pub fn import(&self, path: &Path, key: Option<PublicKey>) -> Result<Import> {
        let (file, bytes) = describe_file(path)?;
        let refuse = |cause: &str| {
            Error::refused("log_unusable", format!("{file} cannot be imported: {cause}. Mend it or move it away"))
        };
        let known = self.core().ledger.read(|transaction| Ok(transaction.standing().imports.clone()))?;
        let (mut payments, mut first) = (Payments::default(), None);
        let found = chain::verify_file(path, key, |found, entry| {
            if let Some(flaw) = &found.flaw {
                return Err(refuse(&flaw.detail));
            }
            if found.tool == Tool::Spendgate {
                return Err(refuse(
                    "it is spendgate's own export, which only `spendgate import` and `recover --from` read",
                ));
            }
            first = first.or(entry.hash);
            match first.and_then(|first| known.get(&first)) {
                Some(before) if entry.seq + 1 == before.records && entry.hash != Some(before.head) => {
                    Err(refuse("it starts like a log that was imported, and then differs"))
                }
                Some(before) if entry.seq < before.records => Ok(()),
                _ => payments.read(found.tool, entry.members).map_err(|error| {
                    refuse(&format!("record {}: {}", entry.seq, text::clipped(&error.to_string(), 200)))
                }),
            }
        })?;
        let records = found.head.count;
        let mut import = Import { tool: found.tool, records, ..Import::default() };
        let (Some(first), Some(head)) = (first, found.head.hash) else { return Ok(import) };
        let before = known.get(&first);
        import.already_imported = before.map_or(0, |before| before.records.min(records));
        if before.is_some_and(|before| before.records > records || (&before.file, before.bytes) == (&file, bytes)) {
            return Ok(import);
        }

        let mut payments = payments.finish();
        let mut standard = None;
        {
            let policies = &mut self.core().policies;
            let policy = match policies.current(None) {
                Ok(loaded) => &mut loaded.policy,
                Err(_) => standard.insert(Policy::load(&self.settings().home.sandbox()?, Bundle::plain("{}"))?),
            };
            for payment in &mut payments {
                payment.fingerprint = payment.effects.first().and_then(|effect| fingerprint(policy, effect));
            }
        }
        self.write(|transaction, _| {
            // Another process has imported it meanwhile.
            if transaction.standing().imports.get(&first) != before {
                return Ok(Import { already_imported: records, ..import });
            }
            for payment in payments {
                import.count(&payment);
                transaction.start(Uuid::now_v7(), Event::Imported(Box::new(payment)))?;
            }
            let tool = found.tool.name().to_owned();
            transaction.note(None, Event::LogImported { tool, first, head, records, file: file.clone(), bytes })?;
            Ok(import)
        })
    }
}

fn describe_file(path: &Path) -> Result<(String, u64)> {
    let bytes = fs::metadata(path).map_err(Error::unreadable(path))?.len();
    Ok((files::resolve(path)?.display().to_string(), bytes))
}
