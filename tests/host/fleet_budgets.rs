//! fleet_budgets
