//! A bundle's evaluator and rules, each configured whenever its instance starts.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::ResourceAny;

use super::sandbox::{Compiled, FUEL_PER_CALL, FUEL_PER_POLICY_BYTE, Instance, State};
use super::wit::evaluator::exports::spendgate::policy::evaluate::GuestPolicy;
use super::wit::rule::exports::spendgate::policy::tighten;
use super::wit::{self, evaluator, rule, types};
use crate::bundle::Bundle;

/// What a module found wrong with its part of the policy.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub(super) struct Problems(pub Vec<String>);

fn problems(problems: &[types::Problem]) -> wasmtime::Error {
    Problems(problems.iter().map(wit::problem).collect()).into()
}

fn start_fuel(document: &str) -> u64 {
    FUEL_PER_CALL + FUEL_PER_POLICY_BYTE * document.len() as u64
}

pub(super) struct Evaluator {
    bundle: Arc<Bundle>,
    pub instance: Instance<(evaluator::Evaluator, ResourceAny)>,
}

impl Evaluator {
    pub(super) fn new(compiled: Compiled, bundle: Arc<Bundle>) -> Self {
        Self { bundle, instance: Instance::new(compiled) }
    }

    pub(super) fn call<R: Send>(
        &mut self,
        mut call: impl FnMut(&mut Store<State>, GuestPolicy<'_>, ResourceAny) -> wasmtime::Result<R> + Send,
    ) -> wasmtime::Result<R> {
        let document = &self.bundle.contents().policy;
        self.instance.call(
            start_fuel(document),
            |store, pre| {
                let exports = evaluator::EvaluatorPre::new(pre.clone())?.instantiate(&mut *store)?;
                let policy = exports.spendgate_policy_evaluate().policy().call_configure(store, document)?;
                Ok((exports, policy.map_err(|found| problems(&found))?))
            },
            |store, (exports, policy)| call(store, exports.spendgate_policy_evaluate().policy(), *policy),
        )
    }
}

pub(super) struct Rule {
    pub name: String,
    settings: String,
    instance: Instance<rule::Rule>,
}

impl Rule {
    pub(super) fn new(compiled: Compiled, name: String, settings: String) -> Self {
        Self { name, settings, instance: Instance::new(compiled) }
    }

    pub(super) fn call<R: Send>(
        &mut self,
        mut call: impl FnMut(&mut Store<State>, &tighten::Guest) -> wasmtime::Result<R> + Send,
    ) -> wasmtime::Result<R> {
        self.instance.call(
            start_fuel(&self.settings),
            |store, pre| {
                let exports = rule::RulePre::new(pre.clone())?.instantiate(&mut *store)?;
                match exports.spendgate_policy_tighten().call_configure(store, &self.settings)?.as_slice() {
                    [] => Ok(exports),
                    found => Err(problems(found)),
                }
            },
            |store, exports| call(store, exports.spendgate_policy_tighten()),
        )
    }
}
