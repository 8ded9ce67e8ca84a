//! Reading for display: bounded, and on a snapshot that holds up no payment.
