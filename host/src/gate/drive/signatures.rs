//! Driving a payment that is a signature, which someone else takes to the chain.
//!
//! Whoever has a signature can use it, so the ledger holds only what is signed. Signing is
//! deterministic, which makes each replay the same signature.

use alloy_primitives::Signature;
use alloy_signer::SignerSync;

use super::{Driver, Then};
use crate::error::{Error, Result};
use crate::event::{Event, Parcel, Receipt};
use crate::gate::Gate;
use crate::json::{self, Digest};
use crate::payment::{Payment, State};
use crate::rail::Wallet;
use crate::signing::{self, Draft, Usage};

impl Payment {
    pub(super) fn asks_for_signature(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.request.signing.is_some())
    }

    fn signature_parcel(&self) -> Option<&Parcel> {
        self.attempts.as_ref().map(|attempts| &attempts.parcel).filter(|parcel| parcel.route == Parcel::SIGNATURE)
    }
}

fn read(parcel: &Parcel) -> Result<Draft> {
    serde_json::from_str(&parcel.body)
        .map_err(|error| Error::Fault(format!("a signature's parcel cannot be read: {error}")))
}

impl Gate {
    /// The signature that a payment stands for, and what it signs. None unless the ledger counts it.
    pub fn signature(&self, payment: &Payment) -> Result<Option<(Draft, Signature)>> {
        let (payment, frozen) = self
            .core()
            .ledger
            .read(|transaction| Ok((transaction.find_payment(payment.id)?, self.frozen(transaction)?)))?;
        let payment = payment.filter(|payment| payment.is_issued() || payment.state == State::Settled);
        let Some(parcel) = payment.as_ref().and_then(Payment::signature_parcel) else { return Ok(None) };
        if let Some(words) = frozen {
            return Err(Error::refused(
                "gate_frozen",
                format!("an operator has frozen this gate ({words}), so it signs nothing"),
            ));
        }
        let wallet = self.wallet().filter(|wallet| Some(wallet.address()) == parcel.wallet);
        let wallet = wallet
            .ok_or_else(|| Error::refused("other_wallet", "it was signed with a key that this gate does not have"))?;
        // Another process may have committed it and not yet synced.
        self.core().ledger.sync()?;
        let draft = read(parcel)?;
        let signature = wallet.signer().sign_hash_sync(&draft.hash);
        signature
            .map(|signature| Some((draft, signature)))
            .map_err(|error| Error::Fault(format!("signing failed: {error}")))
    }
}

impl Driver {
    /// Records what a reserved payment signs, after which [`Gate::signature`] hands it out.
    pub(super) async fn issue_signature(&mut self, wallet: &Wallet) -> Result<Then> {
        let (Some(cleared), Some(decision)) = (&self.cleared, &self.payment.decision) else { return Ok(Then::Stop) };
        let (action, key, now) = (&cleared.action, cleared.key, (self.gate.settings().clock)());
        let ask = |method, params| wallet.ask(action.chain_id, method, params);
        let draft = match wallet.check(action).await {
            Ok(()) => signing::draft(&decision.request, action, key, wallet.address(), now, ask).await,
            Err(detail) => Err(detail),
        };
        let draft = match draft {
            Ok(draft) => draft,
            Err(detail) => return self.give_up(detail),
        };
        let (route, body) = (Parcel::SIGNATURE.to_owned(), json::canonical(json::value(&draft)));
        let parcel = Parcel { account: Digest::default(), route, key, body, wallet: Some(wallet.address()) };
        let is_opened = self.open(|transaction, _, payment| {
            transaction.step(payment, Event::Sending { parcel })?;
            transaction.step(payment, Event::Sent { receipt: Receipt::default(), sole: true })
        })?;
        // Nobody has a transfer's signature yet, so the chain has nothing to say of it.
        Ok(if is_opened && draft.transfer.is_some() { Then::Stop } else { Then::Continue })
    }

    /// Looks once at a signature that was handed out. One that merely waits is in no doubt.
    pub(super) async fn watch_signature(&mut self, wallet: Option<&Wallet>) -> Result<Then> {
        let chain_id = self.payment.decision.as_ref().and_then(|decision| decision.proposal.chain_id);
        let (Some(wallet), Some(chain_id), Some(parcel)) = (wallet, chain_id, self.payment.signature_parcel()) else {
            return Ok(Then::Stop);
        };
        let draft = read(parcel)?;
        let ask = |method, params| wallet.ask(chain_id, method, params);
        let receipt = Receipt { confirmed: draft.transfer.is_some(), ..Receipt::default() };
        let usage = match draft.usage(wallet.confirmations(chain_id).await, ask).await {
            Ok(Usage::Expired) => wallet.recheck_chain(chain_id).await.map(|()| Usage::Expired),
            other => other,
        };
        let end = match usage {
            Ok(Usage::Used) => self.payment.settled(receipt)?,
            Ok(Usage::Expired) => Event::Failed { detail: "the authorization expired unused".to_owned(), receipt },
            Ok(Usage::Pending) => return Ok(Then::Stop),
            Err(cause) => {
                tracing::warn!(id = %self.payment.id, cause, "a signature cannot be followed");
                return Ok(Then::Stop);
            }
        };
        self.change(|transaction, payment| transaction.step(payment, end)).map(|()| Then::Stop)
    }
}
