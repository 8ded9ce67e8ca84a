//! Running recorded decisions again: to check them, or to try another policy on them.

mod backtest;
mod replay;
mod windows;

pub use backtest::{Backtest, Change, Shift, Walk, backtest};
pub use replay::Replay;
