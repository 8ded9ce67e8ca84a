//! Why the gate could not do what was asked.
//!
//! A blocked or held payment is not an error: it is a [`Decision`](crate::Decision).

use std::io;
use std::path::Path;

/// The result of any fallible function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, by who can mend it. No message holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's input is wrong.
    #[error("{0}")]
    Usage(String),
    /// A setting or key is wrong.
    #[error("{0}")]
    Config(String),
    /// Every problem in a policy document.
    #[error("the policy is not valid: {}", .0.join("; "))]
    Policy(Vec<String>),
    /// The ledger cannot be trusted. Nothing is paid until it is recovered.
    #[error(
        "the ledger is damaged: {0}. Nothing will be paid until an operator restores it or runs `spendgate recover`"
    )]
    Damaged(String),
    /// The request was understood and turned down.
    #[error("{message} ({code})")]
    Refused {
        /// A stable name for the cause, such as `grant_expired`.
        code: &'static str,
        /// The cause, for a person.
        message: String,
    },
    /// The disk, the database or the sandbox failed.
    #[error("{0}")]
    Fault(String),
}

impl Error {
    /// A stable name for the kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Usage(_) => "usage",
            Self::Config(_) => "bad_configuration",
            Self::Policy(_) => "bad_policy",
            Self::Damaged(_) => "ledger_damaged",
            Self::Refused { code, .. } => code,
            Self::Fault(_) => "internal_fault",
        }
    }

    pub(crate) fn refused(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Refused { code, message }
    }

    /// For `map_err` on a file that the gate itself keeps.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Fault(format!("{}: {error}", path.display()))
    }

    /// For `map_err` on a file that the user named.
    pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Config(format!("cannot read {}: {error}", path.display()))
    }
}
