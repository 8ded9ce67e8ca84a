//! A set of addresses that also finds lookalikes.

use crate::contract::Address;

/// An address with its first and last four hex digits moved to the front, so
/// that sorting puts lookalikes side by side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    ends: u32,
    middle: (u64, u64),
}

impl Entry {
    fn new((high, middle, low): Address) -> Self {
        Self {
            ends: high & 0xffff_0000 | (low & 0xffff) as u32,
            middle: (middle, low & !0xffff | u64::from(high & 0xffff)),
        }
    }

    fn address(self) -> Address {
        let (middle, low) = self.middle;
        let high = self.ends & 0xffff_0000 | (low & 0xffff) as u32;
        (high, middle, low & !0xffff | u64::from(self.ends & 0xffff))
    }
}

#[derive(Default)]
pub struct AddressSet(Vec<Entry>);

impl AddressSet {
    pub fn contains(&self, address: Address) -> bool {
        self.0.binary_search(&Entry::new(address)).is_ok()
    }

    /// A member with the first and last four hex digits of `address`.
    pub fn with_same_ends(&self, address: Address) -> Option<Address> {
        let ends = Entry::new(address).ends;
        let first = self
            .0
            .get(self.0.partition_point(|entry| entry.ends < ends))?;
        (first.ends == ends).then(|| first.address())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Address> {
        self.0.iter().map(|entry| entry.address())
    }
}

impl FromIterator<Address> for AddressSet {
    fn from_iter<I: IntoIterator<Item = Address>>(addresses: I) -> Self {
        let mut entries: Vec<_> = addresses.into_iter().map(Entry::new).collect();
        entries.sort_unstable();
        entries.dedup();
        Self(entries)
    }
}
