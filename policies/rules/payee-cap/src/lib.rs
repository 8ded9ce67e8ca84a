//! Caps what each payee gets of one asset in any seven days, on all chains together.
//!
//! ```json
//! "rules": { "payee-cap": { "token": "0x8335…2913", "maxBaseUnits": "500000000" } }
//! ```
//!
//! Without `token` it caps the native coin. Allowances are not spend, and are not counted.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use alloy_primitives::U256;
use exports::spendgate::policy::tighten::Guest;
use serde::Deserialize;
use spendgate::policy::types::{
    Action, Address, Check, Class, Facts, Figures, Holding, Measure, Problem, Question, Scope, Uint256, Verdict,
};

wit_bindgen::generate!({ path: "../../../wit", world: "rule" });

const WEEK_SECONDS: u64 = 7 * 24 * 60 * 60;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    token: Option<String>,
    max_base_units: String,
}

struct PayeeCap {
    token: Option<Address>,
    limit: U256,
}

static CONFIGURED: OnceLock<PayeeCap> = OnceLock::new();

impl PayeeCap {
    fn parse(settings: &str) -> Result<Self, Problem> {
        let problem = |path: &str, message: &str| Problem { path: path.to_owned(), message: message.to_owned() };
        let settings: Settings = serde_json::from_str(settings).map_err(|error| problem("", &error.to_string()))?;
        let token = settings.token.map(|text| address(&text).ok_or_else(|| problem("token", "write an address")));
        let limit = U256::from_str_radix(&settings.max_base_units, 10)
            .map_err(|_| problem("maxBaseUnits", "write digits alone, in base units"))?;
        Ok(Self { token: token.transpose()?, limit })
    }

    /// For each payee, the index of its first effect and what the whole action pays it. A batch
    /// may pay one payee many times.
    fn payees(action: &Action) -> BTreeMap<Address, (u32, U256)> {
        let mut payees = BTreeMap::new();
        for (index, effect) in (0..).zip(&action.effects) {
            if effect.class != Class::Allowance && effect.asset.token == Self::get().token {
                let (_, sum) = payees.entry(effect.counterparty).or_insert((index, U256::ZERO));
                *sum = sum.saturating_add(number(effect.amount));
            }
        }
        payees
    }

    fn get() -> &'static Self {
        CONFIGURED.get().expect("the host calls `configure` first")
    }
}

impl Guest for PayeeCap {
    fn configure(settings: String) -> Vec<Problem> {
        match Self::parse(&settings) {
            Ok(rule) => {
                CONFIGURED.get_or_init(|| rule);
                Vec::new()
            }
            Err(problem) => vec![problem],
        }
    }

    fn questions(action: Action) -> Vec<Question> {
        let measure = Measure::Spend(Holding { token: Self::get().token, chain_id: None });
        let question = |payee| Question { measure, scope: Scope::Counterparty(payee), window_seconds: WEEK_SECONDS };
        Self::payees(&action).into_keys().map(question).collect()
    }

    fn evaluate(action: Action, facts: Facts) -> Vec<Check> {
        let limit = Self::get().limit;
        let check = |((effect, amount), spent): ((u32, U256), U256)| {
            let fits = spent.checked_add(amount).is_some_and(|total| total <= limit);
            Check {
                name: "payee-cap-exceeded".to_owned(),
                verdict: if fits { Verdict::Allow } else { Verdict::Block },
                detail: format!("this payee may get {} more base units this week", limit.saturating_sub(spent)),
                figures: Some(Figures { effect, amount: words(amount), spent: words(spent), limit: words(limit) }),
            }
        };
        let spent = facts.answers.iter().map(|answer| number(answer.total));
        Self::payees(&action).into_values().zip(spent).map(check).collect()
    }
}

export!(PayeeCap);

fn number((highest, high, low, lowest): Uint256) -> U256 {
    U256::from_limbs([lowest, low, high, highest])
}

fn words(number: U256) -> Uint256 {
    let [lowest, low, high, highest] = number.into_limbs();
    (highest, high, low, lowest)
}

fn address(text: &str) -> Option<Address> {
    let address: alloy_primitives::Address = text.trim().parse().ok()?;
    let (_, high, middle, low) = words(address.into_word().into());
    Some((high.try_into().ok()?, middle, low))
}
