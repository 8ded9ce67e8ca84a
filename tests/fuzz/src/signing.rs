//! What an agent or a server asks to have signed.

use alloy_primitives::Address;
use spendgate::Time;
use spendgate::signing::TypedData;
use spendgate::x402::Challenge;

use crate::module::in_the_sandbox;

/// The JSON that `eth_signTypedData_v4` takes.
pub fn typed_data(input: &[u8]) {
    let Some(data) = str::from_utf8(input).ok().and_then(|text| TypedData::parse(text).ok()) else { return };
    let recorded = serde_json::to_string(&data).unwrap();
    assert_eq!(serde_json::from_str::<TypedData>(&recorded).unwrap(), data);
    let theirs = serde_json::from_str::<alloy_dyn_abi::TypedData>(&recorded).ok();
    if let Some(hash) = theirs.and_then(|theirs| theirs.eip712_signing_hash().ok()) {
        assert_eq!(hash, data.hash(), "{recorded}");
    }
    if let Ok(request) = data.request(8453, Address::repeat_byte(0xaa), "agent", None, Time::default()) {
        assert!(!request.signing.as_ref().unwrap().lines().is_empty());
        in_the_sandbox(request);
    }
}

/// A 402 response, its header or its body.
pub fn challenge(input: &[u8]) {
    let Some(challenge) = str::from_utf8(input).ok().and_then(|text| Challenge::parse(text, |_| true).ok()) else {
        return;
    };
    assert!(!challenge.ways().is_empty());
    for way in challenge.ways() {
        in_the_sandbox(way.request());
    }
}
