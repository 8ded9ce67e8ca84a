//! Publishing the ledger's head onchain, and holding a log to what was published.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::judge::Cleared;
use super::{Gate, Outcome};
use crate::error::{Error, Result};
use crate::event::{Anchor, Event, Mode};
use crate::home::Anchoring;
use crate::ledger::chain::Flaw;
use crate::ledger::{Head, Transaction};
use crate::payment::Payment;
use crate::rail::{Diagnosis, Posted, anchors};

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(60);

impl Gate {
    /// Publishes the head as it is now, and returns the attempt as it stands when it ends or time
    /// is up. No policy judges it, so no front end may offer it to an agent.
    pub async fn anchor(&self, place: &Anchoring) -> Result<Payment> {
        let attempt = self.anchor_if(place, |_| Ok(true)).await?;
        attempt.ok_or_else(|| Error::refused("nothing_to_anchor", "the ledger has no records yet"))
    }

    /// Whether it ever began to publish its head.
    pub fn has_anchored(&self) -> Result<bool> {
        self.core().ledger.read(|transaction| Ok(transaction.standing().anchor.is_some()))
    }

    /// The ledger says when an anchor is due, so all processes that share it make one between them.
    pub(super) async fn anchor_on_schedule(&self, pause: Duration) {
        let Some(place @ Anchoring { every_seconds: Some(seconds), .. }) = self.settings().anchor else { return };
        let is_due = |transaction: &Transaction| {
            let Some(last) = &transaction.standing().anchor else { return Ok(true) };
            Ok(last.is_behind
                && last.at.plus_seconds(seconds) <= transaction.now()
                && transaction
                    .find_payment(last.id)?
                    .is_none_or(|last| !last.state.is_open() || last.transactions.is_empty()))
        };
        while self.0.rail.is_some() {
            let mut pause = pause;
            match self.anchor_if(&place, is_due).await {
                Ok(Some(Payment { id, detail, .. })) if !detail.is_empty() => {
                    tracing::warn!(%id, detail, "an anchor is not onchain")
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::error!(%error, "the head cannot be anchored");
                    pause = pause.max(PAUSE_AFTER_ERROR);
                }
            }
            tokio::time::sleep(pause.min(Duration::from_secs(seconds))).await;
        }
    }

    /// The chain to anchor on, if a post there would publish anything.
    async fn anchor_chain(&self, place: &Anchoring) -> Result<u64> {
        let chain_id = match (place.chain_id, self.describe()?.1.chain_ids.as_slice()) {
            (Some(chain_id), _) | (None, &[chain_id]) => chain_id,
            _ => {
                let message = "say on which chain to anchor, with --chain or `chain_id` under [anchor] in config.toml";
                return Err(Error::Config(message.to_owned()));
            }
        };
        let checked = anchors::check_contract(self.settings().nodes(), chain_id, place.contract).await;
        checked.map(|()| chain_id).map_err(|cause| Error::refused("anchor_unavailable", cause))
    }

    /// Checks `[anchor]`, if the settings have it.
    pub async fn diagnose_anchoring(&self) -> Option<Diagnosis> {
        let place = self.settings().anchor?;
        let when = place.every_seconds.map_or("by hand".to_owned(), |seconds| format!("every {seconds} seconds"));
        let found = self.anchor_chain(&place).await.map(|id| format!("at {} on chain {id}, {when}", place.contract));
        Some(Diagnosis::new("anchoring", found.map_err(|error| error.to_string())))
    }

    async fn anchor_if(
        &self,
        place: &Anchoring,
        is_due: impl Fn(&Transaction) -> Result<bool>,
    ) -> Result<Option<Payment>> {
        if self.location().mode != Mode::Live {
            return Err(Error::Config(
                "anchoring needs a live rail; set SPENDGATE_RAIL to `wallet` or `keeperhub`".to_owned(),
            ));
        }
        let is_due = |transaction: &Transaction| Ok(transaction.standing().head.count > 0 && is_due(transaction)?);
        if !self.core().ledger.read(is_due)? {
            return Ok(None);
        }
        let (chain_id, contract) = (self.anchor_chain(place).await?, place.contract);
        let key = self.settings().gate_key()?;
        let begun = self.write(|transaction, policies| {
            if !is_due(transaction)? {
                return Ok(None);
            }
            let policy = self.deciding(transaction, policies, None)?;
            self.check_may_execute(transaction, policy)?;
            let (id, anchor) = (Uuid::now_v7(), Anchor { chain_id, contract, head: transaction.standing().head });
            let cleared = Cleared {
                action: anchors::action(&anchor, &key),
                key: id,
                policy_version: policy.version().to_owned(),
            };
            Ok(Some((transaction.start(id, Event::Anchoring { anchor })?, cleared)))
        })?;
        let Some((payment, cleared)) = begun else { return Ok(None) };
        Ok(Some(self.follow(Outcome { payment, deduplicated: false }, Some(cleared)).await?.payment))
    }
}

/// Checks a log against the anchors of its key, given its head after each record.
#[derive(Debug, Default)]
pub struct AnchorCheck {
    /// By the number of records that each vouches for.
    ahead: BTreeMap<u64, Vec<Posted>>,
    flaw: Option<Flaw>,
    /// The anchors that the log agrees with so far. One that was posted again is here once.
    pub matched: Vec<Posted>,
}

impl AnchorCheck {
    /// Starts before the first record.
    pub fn new(anchors: impl IntoIterator<Item = Posted>) -> Self {
        let mut check = Self::default();
        anchors.into_iter().for_each(|posted| check.ahead.entry(posted.head.count).or_default().push(posted));
        check
    }

    /// Takes in the log's head after one more record.
    pub fn follow(&mut self, head: Head) {
        let anchors = self.ahead.remove(&head.count).unwrap_or_default();
        self.matched.extend(anchors.iter().find(|posted| posted.head == head));
        if let Some(Posted { block, transaction_hash, .. }) = anchors.iter().find(|posted| posted.head != head) {
            let detail = format!(
                "its first {} records are not the ones anchored by {transaction_hash} in block {block}",
                head.count
            );
            self.flaw.get_or_insert(Flaw { seq: None, reason: "anchor_mismatch", detail });
        }
    }

    /// What is wrong with a log that has ended, if anything is.
    pub fn flaw(&self) -> Option<Flaw> {
        self.flaw.clone().or_else(|| {
            let Posted { head, block, transaction_hash } = self.ahead.values().flatten().last()?;
            let detail = format!(
                "it ends before the {} records anchored by {transaction_hash} in block {block}: it was cut short, or is an older export",
                head.count
            );
            Some(Flaw { seq: None, reason: "anchor_mismatch", detail })
        })
    }
}
