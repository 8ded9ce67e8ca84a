//! Paths into a function's arguments: `2.0` is the first element of the third.

use alloy_dyn_abi::{DynSolType, DynSolValue};

use super::Signature;
use crate::wording::quote;

/// What a path must lead to.
#[derive(Clone, Copy)]
pub enum Field {
    Address,
    /// An unsigned integer, or a boolean that grants all or nothing.
    Amount,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Index(usize),
    Last,
    Each,
}

pub struct Path(Vec<Step>);

impl Path {
    /// Reads steps between dots: an index from 0, `last`, or at most one `*`.
    pub fn parse(text: &str, signature: &Signature, field: Field) -> Result<Self, String> {
        let fault = |what: &str| format!("{} {what} in {}", quote(text), quote(&signature.canonical));
        let mut steps = Vec::new();
        let mut kind = &signature.parameters;
        for word in text.trim().split('.') {
            let step = match word {
                "last" => Some(Step::Last),
                "*" if !steps.contains(&Step::Each) => Some(Step::Each),
                _ => word.parse().ok().map(Step::Index),
            };
            let next = step.and_then(|step| Some((step, member_type(kind, step)?)));
            let (step, member) = next.ok_or_else(|| {
                fault("leads nowhere") + "; count arguments from 0, and enter tuples and arrays with a dot, as in `2.0`"
            })?;
            steps.push(step);
            kind = member;
        }
        match (field, kind) {
            (Field::Address, DynSolType::Address) | (Field::Amount, DynSolType::Uint(_) | DynSolType::Bool) => {
                Ok(Self(steps))
            }
            (Field::Address, _) => Err(fault(&format!("is a `{kind}`")) + "; point it at an address"),
            (Field::Amount, _) => Err(fault(&format!("is a `{kind}`")) + "; point it at an unsigned integer"),
        }
    }

    pub fn repeats(&self) -> bool {
        self.0.contains(&Step::Each)
    }

    /// The values that the path leads to: one, or any number if it repeats. None
    /// when an array is too short.
    pub fn follow<'v>(&self, arguments: &'v DynSolValue) -> Option<Vec<&'v DynSolValue>> {
        let mut values = vec![arguments];
        for step in &self.0 {
            let mut next = Vec::new();
            for value in values {
                let members = value.as_array().or_else(|| value.as_fixed_seq())?;
                match step {
                    Step::Index(index) => next.push(members.get(*index)?),
                    Step::Last => next.push(members.last()?),
                    Step::Each => next.extend(members),
                }
            }
            values = next;
        }
        Some(values)
    }
}

fn member_type(kind: &DynSolType, step: Step) -> Option<&DynSolType> {
    match (kind, step) {
        (DynSolType::Tuple(members), Step::Index(index)) => members.get(index),
        (DynSolType::FixedArray(_, count), Step::Index(index)) if index >= *count => None,
        (DynSolType::Array(item) | DynSolType::FixedArray(item, _), _) => Some(item),
        _ => None,
    }
}
