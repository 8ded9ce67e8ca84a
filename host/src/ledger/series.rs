//! Spend over time, from the totals.
