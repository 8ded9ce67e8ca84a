//! Budgets against a naive model.
