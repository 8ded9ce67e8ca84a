//! The types of `wit/spendgate.wit`, and the ways to make and unpack them.

use alloy_primitives::U256;

#[allow(missing_docs, unsafe_code, clippy::all, reason = "generated code")]
pub(crate) mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "evaluator",
        additional_derives: [PartialEq, Eq],
    });
}

pub use bindings::exports::spendgate::policy::evaluate::{
    AmountStyle, Budget, Description, Identity, Judgement, NamedCall, Payload, Prepared, Purpose, Reading, Refusal,
    Request, Terms,
};
pub use bindings::spendgate::policy::types::{
    Action, Address, Answer, Asset, Call, Check, Class, Digest, Effect, Facts, Figures, Holding, Measure, Problem,
    Question, Scope, Twin, TwinState, Uint256, Verdict,
};

/// An integer as the contract carries it.
pub const fn to_words(value: U256) -> Uint256 {
    let [lowest, low, high, highest] = value.into_limbs();
    (highest, high, low, lowest)
}

/// The inverse of [`to_words`].
pub const fn from_words((highest, high, low, lowest): Uint256) -> U256 {
    U256::from_limbs([lowest, low, high, highest])
}

impl Check {
    pub(crate) fn block(name: &str, detail: String) -> Self {
        Self::new(name, Verdict::Block, Some(detail))
    }

    /// A check that has the verdict `on_fault` if there is a fault, and else passes.
    pub(crate) fn new(name: &str, on_fault: Verdict, fault: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            verdict: if fault.is_some() { on_fault } else { Verdict::Allow },
            detail: fault.unwrap_or_default(),
            figures: None,
        }
    }
}
