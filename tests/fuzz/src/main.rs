//! One libFuzzer program for every target, chosen by `FUZZ_TARGET`. See README.md.
#![no_main]

mod files;
mod module;
mod signing;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("amounts") => module::amount,
    Ok("calldata") => module::calldata,
    Ok("named_calls") => module::named_call,
    Ok("policies") => module::policy,
    Ok("bundles") => files::bundle,
    Ok("logs") => files::log,
    Ok("typed_data") => signing::typed_data,
    Ok("challenges") => signing::challenge,
    other => panic!("FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
