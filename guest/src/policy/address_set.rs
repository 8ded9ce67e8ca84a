//! A set of addresses that also finds lookalikes.

use crate::contract::Address;

/// An address with its first and last four hex digits moved to the front, so
/// that sorting puts lookalikes side by side.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    fn bucket(self, bits: u32) -> usize {
        (u64::from(self.ends) << bits >> 32) as usize
    }

    fn address(self) -> Address {
        let (middle, low) = self.middle;
        let high = self.ends & 0xffff_0000 | (low & 0xffff) as u32;
        (high, middle, low & !0xffff | u64::from(self.ends & 0xffff))
    }
}

/// Sorted entries, in buckets by the leading bits of their ends. Buckets make a
/// large set quick to sort and search; one that overfills is only slower.
pub struct AddressSet {
    entries: Vec<Entry>,
    /// Where each bucket starts in `entries`, and then where the last one ends.
    starts: Vec<u32>,
    bucket_bits: u32,
}

impl AddressSet {
    pub fn new(addresses: &[Address]) -> Self {
        let bucket_bits = (addresses.len() / 2).max(1).ilog2();
        let mut starts = vec![0; (1 << bucket_bits) + 1];
        let unsorted = || addresses.iter().map(|address| Entry::new(*address));
        for entry in unsorted() {
            if let Some(count) = starts.get_mut(entry.bucket(bucket_bits)) {
                *count += 1;
            }
        }
        let mut end = 0;
        for count in &mut starts {
            end += *count;
            *count = end;
        }
        // Filling each bucket from its end leaves its mark at its start.
        let mut entries = vec![Entry::default(); addresses.len()];
        for entry in unsorted() {
            if let Some(mark) = starts.get_mut(entry.bucket(bucket_bits))
                && let Some(slot) = entries.get_mut(*mark as usize - 1)
            {
                (*mark, *slot) = (*mark - 1, entry);
            }
        }
        for &[start, end] in starts.array_windows() {
            if let Some(bucket) = entries.get_mut(start as usize..end as usize) {
                bucket.sort_unstable();
            }
        }
        Self { entries, starts, bucket_bits }
    }

    pub fn contains(&self, address: Address) -> bool {
        let entry = Entry::new(address);
        self.bucket_of(entry).binary_search(&entry).is_ok()
    }

    /// A member with the first and last four hex digits of `address`.
    pub fn with_same_ends(&self, address: Address) -> Option<Address> {
        let wanted = Entry::new(address);
        let bucket = self.bucket_of(wanted);
        let first = bucket.get(bucket.partition_point(|entry| entry.ends < wanted.ends))?;
        (first.ends == wanted.ends).then(|| first.address())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// An address that the policy lists twice comes twice.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Address> {
        self.entries.iter().map(|entry| entry.address())
    }

    fn bucket_of(&self, entry: Entry) -> &[Entry] {
        match self.starts.get(entry.bucket(self.bucket_bits)..) {
            Some(&[start, end, ..]) => self.entries.get(start as usize..end as usize).unwrap_or_default(),
            _ => &[],
        }
    }
}
