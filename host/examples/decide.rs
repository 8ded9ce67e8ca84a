//! Deciding only: verdicts from a policy or a signed bundle, with no home and no ledger.
//!
//! `cargo run --example decide [BUNDLE SIGNER_PUBLIC_KEY]`
//!
//! An embedded policy advises. Nothing here stops this process from paying anyway.

use std::path::Path;

use spendgate::{Amount, Bundle, Policy, PublicKey, Purpose, Request, Sandbox, Spent, Time, Trust};

const PAYEE: &str = "0x1111111111111111111111111111111111111111";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bundle = match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [path, signer] => {
            let bundle = Bundle::read(Path::new(path))?;
            Trust::new([PublicKey::from_text_or_file(signer)?], 1)?.check(&bundle)?;
            bundle.check_expiry(Time::now())?;
            bundle
        }
        _ => Bundle::plain(r#"{ "maxPerDayWei": "0.1eth" }"#),
    };
    let mut policy = Policy::load(&Sandbox::new(None)?, bundle)?;

    let spent = Spent::default().with(None, "60000000000000000".parse::<Amount>()?);
    for amount in ["0.005eth", "0.02eth", "0.05eth"] {
        let decision = policy.evaluate(Request::transfer(8453, PAYEE, amount), &spent)?;
        println!("{amount}: {} {:?}", decision.verdict.name(), decision.reasons);
    }

    let request =
        Request::transfer(8453, PAYEE, "0.005eth").because(Purpose::new("billing", Some("hosting"), Some("2027-01")));
    println!("idempotency key: {}", policy.decision_hash(&request)?.to_key());
    Ok(())
}
