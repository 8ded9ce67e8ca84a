//! Publishing the ledger's head onchain.
