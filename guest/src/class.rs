//! The names of the action classes.

use crate::contract::Class;
use crate::wording::quote;

pub const ALL: [Class; 4] = [Class::ValueTransfer, Class::Allowance, Class::Trade, Class::ExternalPayment];

pub fn name(class: Class) -> &'static str {
    match class {
        Class::ValueTransfer => "value_transfer",
        Class::Allowance => "allowance",
        Class::Trade => "trade",
        Class::ExternalPayment => "external_payment",
    }
}

/// Reads a class's name in any letter case.
pub fn parse(text: &str) -> Result<Class, String> {
    let named = |class: &Class| name(*class).eq_ignore_ascii_case(text.trim());
    ALL.into_iter().find(named).ok_or_else(|| {
        let names = ALL.map(name).join(", ");
        format!("{} is not an action class; use one of {names}", quote(text))
    })
}
