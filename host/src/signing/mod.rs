//! Signatures that move money.
