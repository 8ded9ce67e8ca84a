//! What both sides are told: a policy's lists and caps, and transfers as an agent spells them.

use std::time::Instant;

use alloy_primitives::{Address, keccak256};

/// Enough different payees that a large list does not stay in the processor's cache.
const TRANSFERS: usize = 45_000;
const PER_ROUND: usize = 180;

pub struct Caps {
    pub per_payment: i64,
    pub per_day: i64,
    pub threshold: i64,
}

pub const ETHER: Caps =
    Caps { per_payment: 50_000_000_000_000_000, per_day: 200_000_000_000_000_000, threshold: 10_000_000_000_000_000 };
pub const TOKEN: Caps = Caps { per_payment: 250_000_000, per_day: 1_000_000_000, threshold: 100_000_000 };

pub struct Lists {
    pub allowed: Vec<Address>,
    pub denied: Vec<Address>,
    pub tokens: Vec<Address>,
}

pub struct Transfer {
    pub chain: String,
    pub to: String,
    pub token: Option<String>,
    pub class: Option<String>,
    pub amount: String,
    /// Of this asset, in the last day.
    pub spent: i64,
}

pub struct Workload {
    pub name: &'static str,
    pub lists: Lists,
    pub transfers: Vec<Transfer>,
}

/// The small policy, the large one, and the small one with checksums to test.
pub fn all() -> [Workload; 3] {
    [
        ("10 addresses, 2 tokens", Lists::new(10, 2), false),
        ("100,000 addresses, 1,000 tokens", Lists::new(100_000, 1000), false),
        ("10 and 2, addresses in EIP-55", Lists::new(10, 2), true),
    ]
    .map(|(name, lists, checksummed)| Workload { name, transfers: lists.transfers(checksummed), lists })
}

impl Workload {
    /// The microseconds that each request of a round takes.
    pub fn time(&self, round: usize, decide: impl FnMut(&Transfer)) -> f64 {
        let (first, start) = (round * PER_ROUND % TRANSFERS, Instant::now());
        self.transfers[first..first + PER_ROUND].iter().for_each(decide);
        start.elapsed().as_secs_f64() * 1e6 / PER_ROUND as f64
    }
}

fn address(kind: &str, index: usize) -> Address {
    Address::from_word(keccak256(format!("{kind}{index}")))
}

impl Lists {
    fn new(addresses: usize, tokens: usize) -> Self {
        let list = |kind, count| (0..count).map(|index| address(kind, index)).collect();
        Self {
            allowed: list("allowed", addresses / 2),
            denied: list("denied", addresses / 2),
            tokens: list("token", tokens),
        }
    }

    /// Half are in ether and half in a token, spread over the lists. One in five is held or blocked.
    fn transfers(&self, checksummed: bool) -> Vec<Transfer> {
        let spell = |address: Address| if checksummed { address.to_string() } else { format!("{address:#x}") };
        let transfer = |index: usize| {
            let pick = |list: &[Address]| list[index * 7919 % list.len()];
            let (mut asset, caps) =
                if index.is_multiple_of(2) { (None, ETHER) } else { (Some(pick(&self.tokens)), TOKEN) };
            let (mut to, mut chain, mut class) = (pick(&self.allowed), 8453, None);
            let (mut amount, mut spent) = (caps.threshold / 1000 * (1 + index as i64 % 999), caps.per_day / 2);
            match index % 45 {
                0 => amount = caps.threshold,
                5 => amount = caps.per_payment + 1,
                10 => spent = caps.per_day - amount + 1,
                15 => to = pick(&self.denied),
                20 => to = address("stranger", index),
                25 => chain = 1,
                30 => class = Some("trade".to_owned()),
                35 => (asset, chain, amount, spent) = (Some(pick(&self.tokens)), 84532, 1, 0),
                40 => asset = Some(address("unlisted", index)),
                41 => spent = caps.per_day - amount,
                _ => {}
            }
            let (chain, amount) = (chain.to_string(), amount.to_string());
            Transfer { chain, to: spell(to), token: asset.map(spell), class, amount, spent }
        };
        (0..TRANSFERS).map(transfer).collect()
    }
}
