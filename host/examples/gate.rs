//! The whole gate in a throwaway home, on the dry-run rail: hold, approve, pay once, verify.
//!
//! `cargo run --example gate`

use spendgate::{Gate, Grant, PrivateKey, Purpose, Request, Settings, Time};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let settings = Settings::of_home(&scratch.path().join("home"))?;
    // In real use this key is in another process, out of the agent's reach.
    let approver = PrivateKey::generate()?;
    settings.home.register_approver(&approver.public())?;
    settings.home.create_policy(r#"{ "requireApprovalOverWei": "0.01eth" }"#)?;
    let gate = Gate::open(settings)?;

    let request = Request::transfer(8453, "0x1111111111111111111111111111111111111111", "0.02eth")
        .because(Purpose::new("billing", Some("hosting"), Some("2027-01")));
    let held = gate.pay(&request).await?.payment;
    println!("first call: {}", held.state.name());

    gate.approve(&Grant::sign(&gate.hold(held.id)?, "operator", &approver, Time::now()))?;
    for call in ["after approval", "retry"] {
        let outcome = gate.pay(&request).await?;
        println!("{call}: {}, replayed: {}", outcome.payment.state.name(), outcome.deduplicated);
    }

    let found = gate.verify(|_, _| Ok(()))?;
    println!("{} records, verified: {}", found.head.count, found.flaw.is_none());
    Ok(())
}
