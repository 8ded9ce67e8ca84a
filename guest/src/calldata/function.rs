//! What a known function does with its arguments.

use std::iter;

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::U256;

use super::batch::Batch;
use super::{Path, Signature};
use crate::address;
use crate::contract::{Address, Class};

pub struct Function {
    pub signature: Signature,
    pub class: Class,
    pub meaning: Meaning,
}

pub enum Meaning {
    /// Moves nothing but the native value sent with it, perhaps for someone's benefit.
    ValueOnly { counterparty: Option<Source> },
    /// Pays tokens, or lets them be taken.
    Flow(Flow),
    /// Makes further calls.
    Batch(Batch),
}

pub struct Flow {
    pub token: Source,
    /// None for a function that only revokes.
    pub amount: Option<Path>,
    pub counterparty: Source,
}

/// Where an address is found.
pub enum Source {
    /// The contract that is called.
    Contract,
    Fixed(Address),
    Argument(Path),
}

/// One payment or allowance of a [`Flow`].
pub struct Movement {
    pub token: Address,
    pub counterparty: Address,
    pub amount: U256,
    /// Whether the amount stands for a boolean, as in `setApprovalForAll`.
    pub is_all_or_nothing: bool,
}

impl Source {
    pub fn repeats(&self) -> bool {
        matches!(self, Self::Argument(path) if path.repeats())
    }

    pub fn addresses(&self, contract: Address, arguments: &DynSolValue) -> Option<Vec<Address>> {
        match self {
            Self::Contract => Some(vec![contract]),
            Self::Fixed(address) => Some(vec![*address]),
            Self::Argument(path) => {
                let values = path.follow(arguments)?.into_iter();
                values.map(|value| value.as_address().map(address::from_abi)).collect()
            }
        }
    }
}

impl Flow {
    /// None when an array is too short, or arrays that pair up differ in length.
    pub fn movements(&self, class: Class, contract: Address, arguments: &DynSolValue) -> Option<Vec<Movement>> {
        let revoked = DynSolValue::Uint(U256::ZERO, 256);
        let tokens = self.token.addresses(contract, arguments)?;
        let counterparties = self.counterparty.addresses(contract, arguments)?;
        let amounts = self.amount.as_ref().map_or(Some(vec![&revoked]), |path| path.follow(arguments))?;

        let columns = [
            (self.token.repeats(), tokens.len()),
            (self.counterparty.repeats(), counterparties.len()),
            (self.amount.as_ref().is_some_and(Path::repeats), amounts.len()),
        ];
        let mut lengths = columns.into_iter().filter_map(|(repeats, length)| repeats.then_some(length));
        let count = lengths.next().unwrap_or(1);
        if lengths.any(|length| length != count) {
            return None;
        }
        let parties = iter::zip(tokens.into_iter().cycle(), counterparties.into_iter().cycle());
        let rows = parties.zip(amounts.into_iter().cycle()).take(count);
        rows.map(|((token, counterparty), value)| {
            let is_all_or_nothing = value.as_bool().is_some();
            Some(Movement { token, counterparty, amount: amount(class, value)?, is_all_or_nothing })
        })
        .collect()
    }
}

/// An allowance of the largest value that its type holds, such as Permit2's
/// `uint160`, is by convention unlimited.
fn amount(class: Class, value: &DynSolValue) -> Option<U256> {
    match *value {
        DynSolValue::Bool(true) => Some(U256::MAX),
        DynSolValue::Bool(false) => Some(U256::ZERO),
        DynSolValue::Uint(amount, bits) if class == Class::Allowance && amount.count_ones() == bits => Some(U256::MAX),
        DynSolValue::Uint(amount, _) => Some(amount),
        _ => None,
    }
}
