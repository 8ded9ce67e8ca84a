//! The functions that the module knows by itself, and where it trusts them.
//!
//! Any contract can borrow a selector. So only a token's functions are read
//! everywhere, and those count only for a token that the policy lists.

use std::sync::LazyLock;

use alloy_primitives::address;

use super::batch::Batch;
use super::{Field, Flow, Function, Meaning, Path, Signature, Source};
use crate::address::to_abi;
use crate::contract::{Address, Class};
use crate::policy::Policy;
use crate::wording::{quote, suggestion};

#[derive(Clone, Copy, PartialEq)]
pub enum Standard {
    Token,
    Weth,
    Permit2,
    Multicall,
    Multicall3,
    MultiSend,
    Erc7821,
}

/// Marks the called contract, in place of a path.
const CONTRACT: &str = "contract";
/// Marks a function that only revokes, in place of a path to its amount.
const NOTHING: &str = "nothing";

/// Each with the paths to its token, amount and counterparty.
#[rustfmt::skip]
const FLOWS: [(Standard, Class, &str, [&str; 3]); 14] = {
    use {Class::*, Standard::*};
    [
        (Token, ValueTransfer, "transfer(address,uint256)", [CONTRACT, "1", "0"]),
        (Token, ValueTransfer, "transferFrom(address,address,uint256)", [CONTRACT, "2", "1"]),
        (Token, Allowance, "approve(address,uint256)", [CONTRACT, "1", "0"]),
        (Token, Allowance, "increaseAllowance(address,uint256)", [CONTRACT, "1", "0"]),
        (Token, Allowance, "permit(address,address,uint256,uint256,uint8,bytes32,bytes32)", [CONTRACT, "2", "1"]),
        (Token, Allowance, "permit(address,address,uint256,uint256,bool,uint8,bytes32,bytes32)", [CONTRACT, "4", "1"]),
        (Token, Allowance, "setApprovalForAll(address,bool)", [CONTRACT, "1", "0"]),
        (Weth, Trade, "withdraw(uint256)", [CONTRACT, "0", CONTRACT]),
        (Permit2, Allowance, "approve(address,address,uint160,uint48)", ["0", "2", "1"]),
        (Permit2, Allowance, "permit(address,((address,uint160,uint48,uint48),address,uint256),bytes)", ["1.0.0", "1.0.1", "1.1"]),
        (Permit2, Allowance, "permit(address,((address,uint160,uint48,uint48)[],address,uint256),bytes)", ["1.0.*.0", "1.0.*.1", "1.1"]),
        (Permit2, Allowance, "lockdown((address,address)[])", ["0.*.0", NOTHING, "0.*.1"]),
        (Permit2, ValueTransfer, "transferFrom(address,address,uint160,address)", ["3", "2", "1"]),
        (Permit2, ValueTransfer, "transferFrom((address,address,uint160,address)[])", ["0.*.3", "0.*.2", "0.*.1"]),
    ]
};

#[rustfmt::skip]
const BATCHES: [(Standard, Batch, &str); 11] = [
    (Standard::Multicall, Batch::Multicall, "multicall(bytes[])"),
    (Standard::Multicall, Batch::Multicall, "multicall(uint256,bytes[])"),
    (Standard::Multicall, Batch::Multicall, "multicall(bytes32,bytes[])"),
    (Standard::Multicall3, Batch::Multicall3, "aggregate((address,bytes)[])"),
    (Standard::Multicall3, Batch::Multicall3, "blockAndAggregate((address,bytes)[])"),
    (Standard::Multicall3, Batch::Multicall3, "tryAggregate(bool,(address,bytes)[])"),
    (Standard::Multicall3, Batch::Multicall3, "tryBlockAndAggregate(bool,(address,bytes)[])"),
    (Standard::Multicall3, Batch::Multicall3, "aggregate3((address,bool,bytes)[])"),
    (Standard::Multicall3, Batch::Multicall3, "aggregate3Value((address,bool,uint256,bytes)[])"),
    (Standard::MultiSend, Batch::MultiSend, "multiSend(bytes)"),
    (Standard::Erc7821, Batch::Erc7821, "execute(bytes32,bytes)"),
];

/// Each with the chains where it holds, or none for all.
#[rustfmt::skip]
const WELL_KNOWN: [(Standard, alloy_primitives::Address, &[u64]); 16] = [
    (Standard::Permit2, address!("0x000000000022D473030F116dDEE9F6B43aC78BA3"), &[]),
    (Standard::Multicall3, address!("0xcA11bde05977b3631167028862bE2a173976CA11"), &[]),
    // MultiSend, then MultiSendCallOnly: Safe 1.3.0 (two deployments), 1.4.1 and 1.5.0.
    (Standard::MultiSend, address!("0xA238CBeb142c10Ef7Ad8442C6D1f9E89e07e7761"), &[]),
    (Standard::MultiSend, address!("0x998739BFdAAdde7C933B942a68053933098f9EDa"), &[]),
    (Standard::MultiSend, address!("0x38869bf66a61cF6bDB996A6aE40D5853Fd43B526"), &[]),
    (Standard::MultiSend, address!("0x218543288004CD07832472D464648173c77D7eB7"), &[]),
    (Standard::MultiSend, address!("0x40A2aCCbd92BCA938b02010E17A5b8929b49130D"), &[]),
    (Standard::MultiSend, address!("0xA1dabEF33b3B82c7814B6D82A79e50F4AC44102B"), &[]),
    (Standard::MultiSend, address!("0x9641d764fc13c8B624c04430C7356C1C7C8102e2"), &[]),
    (Standard::MultiSend, address!("0xA83c336B20401Af773B6219BA5027174338D1836"), &[]),
    (Standard::Weth, address!("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"), &[1]),
    (Standard::Weth, address!("0xfFf9976782d46CC05630D1f6eBAb18b2324d6B14"), &[11_155_111]),
    (Standard::Weth, address!("0x4200000000000000000000000000000000000006"), &[10, 130, 8453, 84_532, 11_155_420]),
    (Standard::Weth, address!("0x82aF49447D8a07e3bd95BD0d56f35241523fBab1"), &[42_161]),
    (Standard::Weth, address!("0x980B62Da83eFf3D4576C647993b0c1D7faf17c73"), &[421_614]),
    (Standard::Weth, address!("0x0d500B1d8E8eF31E21C99d1Db9A6444d3ADf1270"), &[137]),
];

/// Built on the first call that is read, so that a plain transfer never pays for it.
static BUILT_IN: LazyLock<Vec<(Standard, Function)>> = LazyLock::new(|| {
    let flows = FLOWS.into_iter().map(|(standard, class, signature, paths)| {
        Some((standard, function(signature, class, |signature| flow(signature, paths))?))
    });
    let batches = BATCHES.into_iter().map(|(standard, batch, signature)| {
        Some((standard, function(signature, Class::ValueTransfer, |_| Some(Meaning::Batch(batch)))?))
    });
    let wrap = function("deposit()", Class::Trade, |_| Some(Meaning::ValueOnly { counterparty: None }));
    flows.chain(batches).chain([wrap.map(|wrap| (Standard::Weth, wrap))]).flatten().collect()
});

fn function(signature: &str, class: Class, meaning: impl FnOnce(&Signature) -> Option<Meaning>) -> Option<Function> {
    let signature = Signature::parse(signature).ok()?;
    Some(Function { meaning: meaning(&signature)?, signature, class })
}

fn flow(signature: &Signature, [token, amount, counterparty]: [&str; 3]) -> Option<Meaning> {
    let source = |text| match text {
        CONTRACT => Some(Source::Contract),
        _ => Path::parse(text, signature, Field::Address).ok().map(Source::Argument),
    };
    let amount = match amount {
        NOTHING => None,
        _ => Some(Path::parse(amount, signature, Field::Amount).ok()?),
    };
    Some(Meaning::Flow(Flow { token: source(token)?, amount, counterparty: source(counterparty)? }))
}

impl Standard {
    /// Those that a policy can declare a contract to follow.
    pub const LISTABLE: [Self; 6] =
        [Self::Weth, Self::Permit2, Self::Multicall, Self::Multicall3, Self::MultiSend, Self::Erc7821];

    pub fn name(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Weth => "weth",
            Self::Permit2 => "permit2",
            Self::Multicall => "multicall",
            Self::Multicall3 => "multicall3",
            Self::MultiSend => "multisend",
            Self::Erc7821 => "erc7821",
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let named = |standard: &Self| standard.name().eq_ignore_ascii_case(text.trim());
        Self::LISTABLE.into_iter().find(named).ok_or_else(|| {
            format!("{} is not a standard; {}", quote(text), suggestion(text, &Self::LISTABLE.map(Self::name)))
        })
    }
}

/// The functions known at `contract`. The policy's own come first, and so win.
pub fn functions_at(policy: &Policy, chain_id: u64, contract: Address) -> impl Iterator<Item = &Function> {
    let holds_on = |chain_ids: &[u64]| chain_ids.is_empty() || chain_ids.contains(&chain_id);
    let listed = policy.contracts.get(&contract).filter(|listed| holds_on(&listed.chain_ids));

    let mut standards = vec![Standard::Token];
    standards.extend(listed.iter().flat_map(|listed| &listed.standards));
    if policy.assets.tokens.get(&contract).is_some_and(|token| token.applies_on(chain_id)) {
        standards.push(Standard::Multicall);
    }
    let well_known = WELL_KNOWN.iter().filter(|(_, at, chain_ids)| *at == to_abi(contract) && holds_on(chain_ids));
    standards.extend(well_known.map(|(standard, ..)| standard));

    let built_in = BUILT_IN.iter().filter(move |(standard, _)| standards.contains(standard));
    listed.into_iter().flat_map(|listed| &listed.functions).chain(built_in.map(|(_, function)| function))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_function_parses() {
        assert_eq!(BUILT_IN.len(), FLOWS.len() + BATCHES.len() + 1);
    }
}
