//! Exports [`Policy`] as the `evaluator` world.

#![allow(unsafe_code, reason = "the generated exports handle raw pointers")]

use crate::Policy;
use crate::contract::bindings::{self, exports::spendgate::policy::evaluate};
use crate::contract::{Action, Description, Facts, Judgement, Prepared, Problem, Request, Terms};

struct Standard;

impl evaluate::Guest for Standard {
    type Policy = Policy;
}

impl evaluate::GuestPolicy for Policy {
    fn configure(document: String) -> Result<evaluate::Policy, Vec<Problem>> {
        Policy::configure(&document).map(evaluate::Policy::new)
    }

    fn terms(&self) -> Terms {
        Policy::terms(self)
    }

    fn describe(&self) -> Description {
        Policy::describe(self)
    }

    fn prepare(&self, request: Request) -> Prepared {
        Policy::prepare(self, &request)
    }

    fn evaluate(&self, action: Action, facts: Facts) -> Judgement {
        Policy::evaluate(self, &action, &facts)
    }
}

bindings::export!(Standard with_types_in bindings);
