//! Follows a call, through any batches, to its effects.
//!
//! A contract that must pass the allow and deny lists is the counterparty of a
//! native effect, whose amount may be zero.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{U256, hex};

use super::batch::{Batch, Fault};
use super::function::Movement;
use super::standards::functions_at;
use super::{Function, Meaning, Refused, Source, invalid, signature};
use crate::contract::{Address, Check, Class, Effect, to_words};
use crate::policy::{Caps, Policy};
use crate::{address, rules};

const MAX_DEPTH: usize = 4;
const MAX_CALLS: usize = 256;
const MAX_EFFECTS: usize = 512;
const MAX_TOKENS: usize = 32;

pub struct Reader<'p> {
    policy: &'p Policy,
    chain_id: u64,
    calls: usize,
    tokens: Vec<Address>,
    pub effects: Vec<Effect>,
    pub unread: Vec<String>,
}

/// One stay in a contract, with any calls that it makes to itself.
struct Visit {
    contract: Address,
    /// The class of the native value that it keeps.
    class: Class,
    /// The native value that it sends on.
    forwarded: U256,
    is_screened: bool,
}

impl<'p> Reader<'p> {
    pub fn new(policy: &'p Policy, chain_id: u64) -> Self {
        Self { policy, chain_id, calls: 0, tokens: Vec::new(), effects: Vec::new(), unread: Vec::new() }
    }

    /// Reads a call that lies `depth` batches deep. Gives its function, if known.
    pub fn call(
        &mut self,
        contract: Address,
        value: U256,
        calldata: &[u8],
        depth: usize,
    ) -> Result<Option<&'p Function>, Refused> {
        refuse_if_lost(contract, None)?;
        let is_screened = !value.is_zero() || calldata.is_empty();
        let mut visit = Visit { contract, class: Class::ValueTransfer, forwarded: U256::ZERO, is_screened };
        let function = self.function(&mut visit, calldata, depth)?;
        if visit.is_screened {
            // What was sent on is already an effect, with its real recipient.
            self.native(visit.class, contract, value.saturating_sub(visit.forwarded))?;
        }
        Ok(function)
    }

    fn function(&mut self, visit: &mut Visit, calldata: &[u8], depth: usize) -> Result<Option<&'p Function>, Refused> {
        if calldata.is_empty() {
            return Ok(None);
        }
        let contract = visit.contract;
        let (selector, data) = calldata.split_first_chunk().ok_or_else(|| {
            let (calldata, contract) = (hex::encode_prefixed(calldata), address::format(contract));
            invalid(format!("`{calldata}` for {contract} is shorter than a selector; give a whole call"))
        })?;
        let mut known = functions_at(self.policy, self.chain_id, contract);
        let Some(function) = known.find(|function| function.signature.selector == *selector) else {
            let (selector, contract) = (hex::encode_prefixed(selector), address::format(contract));
            self.unread.push(format!("function {selector} of {contract} is not one that the policy can read"));
            visit.is_screened = true;
            return Ok(None);
        };
        let arguments =
            signature::decode(&function.signature.parameters, data).ok_or_else(|| malformed(function, contract))?;
        // Native value is spent at once, whatever the function that it comes with.
        if matches!(function.class, Class::Trade | Class::ExternalPayment) {
            visit.class = function.class;
        }
        visit.is_screened |= self.policy.denylist.contains(contract) && !is_token_function(function);
        self.apply(function, visit, &arguments, depth)?;
        Ok(Some(function))
    }

    fn apply(
        &mut self,
        function: &Function,
        visit: &mut Visit,
        arguments: &DynSolValue,
        depth: usize,
    ) -> Result<(), Refused> {
        let contract = visit.contract;
        let mismatched = || {
            let signature = &function.signature.canonical;
            invalid(format!(
                "an array given to `{signature}` is too short, or not as long as the one it pairs with; check the arguments"
            ))
        };
        match &function.meaning {
            Meaning::ValueOnly { counterparty: None } => {}
            Meaning::ValueOnly { counterparty: Some(source) } => {
                for counterparty in source.addresses(contract, arguments).ok_or_else(mismatched)? {
                    refuse_if_lost(counterparty, None)?;
                    self.native(visit.class, counterparty, U256::ZERO)?;
                }
            }
            Meaning::Flow(flow) => {
                for movement in flow.movements(function.class, contract, arguments).ok_or_else(mismatched)? {
                    let is_chosen_payee =
                        function.class != Class::Allowance && matches!(flow.counterparty, Source::Argument(_));
                    refuse_if_lost(movement.counterparty, is_chosen_payee.then_some(movement.token))?;
                    self.token(function.class, &movement)?;
                }
            }
            Meaning::Batch(batch) => self.batch(*batch, function, visit, arguments, depth)?,
        }
        Ok(())
    }

    fn batch(
        &mut self,
        batch: Batch,
        function: &Function,
        visit: &mut Visit,
        arguments: &DynSolValue,
        depth: usize,
    ) -> Result<(), Refused> {
        let contract = visit.contract;
        if depth == MAX_DEPTH {
            return Err(too_large(MAX_DEPTH, "levels of batches"));
        }
        let contents = batch.open(contract, arguments).map_err(|fault| match fault {
            Fault::Malformed => malformed(function, contract),
            Fault::Delegatecall => {
                let contract = address::format(contract);
                let detail = format!("the batch for {contract} makes a delegatecall, which hands the whole wallet to other code; use plain calls");
                Check::block("delegatecall", detail).into()
            }
        })?;
        self.calls += contents.parts.len();
        if self.calls > MAX_CALLS {
            return Err(too_large(MAX_CALLS, "calls"));
        }
        if contents.has_unread {
            let contract = address::format(contract);
            self.unread
                .push(format!("the batch for {contract} has a mode or `opData` that only that account can read"));
            visit.is_screened = true;
        }
        for part in contents.parts {
            if part.target == contract {
                self.function(visit, &part.calldata, depth + 1)?;
            } else {
                visit.forwarded = visit.forwarded.saturating_add(part.value);
                self.call(part.target, part.value, &part.calldata, depth + 1)?;
            }
        }
        Ok(())
    }

    fn token(&mut self, class: Class, movement: &Movement) -> Result<(), Refused> {
        let &Movement { token, counterparty, amount, is_all_or_nothing } = movement;
        let Some(caps) = self.policy.assets.tokens.get(&token) else {
            // Listing a collection as a token would not get this approval through.
            if is_all_or_nothing
                && !amount.is_zero()
                && let Some(fault) = rules::unlimited_allowance_to(self.policy, counterparty, &address::format(token))
            {
                return Err(Check::block("unlimited-allowance", fault).into());
            }
            return Err(rules::unlisted_token(self.policy, token, self.chain_id).into());
        };
        if !self.tokens.contains(&token) {
            self.tokens.push(token);
        }
        if self.tokens.len() > MAX_TOKENS {
            return Err(too_large(MAX_TOKENS, "tokens"));
        }
        self.effect(class, caps, counterparty, amount)
    }

    fn native(&mut self, class: Class, counterparty: Address, amount: U256) -> Result<(), Refused> {
        self.effect(class, self.policy.assets.native(self.chain_id), counterparty, amount)
    }

    fn effect(&mut self, class: Class, caps: &Caps, counterparty: Address, amount: U256) -> Result<(), Refused> {
        if self.effects.len() == MAX_EFFECTS {
            return Err(too_large(MAX_EFFECTS, "effects"));
        }
        let (asset, amount) = (caps.asset.clone(), to_words(amount));
        self.effects.push(Effect { class, chain_id: self.chain_id, asset, counterparty, amount });
        Ok(())
    }
}

/// A token is screened by who gains, as it is in a plain transfer.
fn is_token_function(function: &Function) -> bool {
    matches!(&function.meaning, Meaning::Flow(flow) if matches!(flow.token, Source::Contract))
}

fn refuse_if_lost(recipient: Address, token: Option<Address>) -> Result<(), Refused> {
    rules::lost_payment(recipient, token).map_or(Ok(()), |fault| Err(Check::block("invalid-recipient", fault).into()))
}

fn malformed(function: &Function, contract: Address) -> Refused {
    let (signature, contract) = (&function.signature.canonical, address::format(contract));
    invalid(format!(
        "the call to `{signature}` of {contract} is malformed; encode its arguments the standard way, with nothing after them"
    ))
}

fn too_large(limit: usize, what: &str) -> Refused {
    Check::block("batch-too-large", format!("the call has more than {limit} {what}; split it into smaller ones")).into()
}
