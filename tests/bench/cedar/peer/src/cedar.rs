//! The same rules in Cedar, with all that can be made ahead made ahead.

use std::collections::{HashMap, HashSet};

use alloy_primitives::Address;
use cedar_policy::{
    Authorizer, Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, PolicyId, PolicySet, Request, Response,
    RestrictedExpression as Value,
};

use crate::workload::{Caps, ETHER, Lists, TOKEN, Transfer};

const HOLD: &str = "approval-required-over-threshold";

pub struct Cedar {
    authorizer: Authorizer,
    rules: PolicySet,
    entities: Entities,
    payee: EntityTypeName,
    asset: EntityTypeName,
    action: EntityTypeName,
}

fn uid(kind: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id))
}

/// An address as an id. Like the module, it tests the checksum of one in mixed case.
fn normal(spelled: &str) -> String {
    if spelled.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Address::parse_checksummed(spelled, None).unwrap();
    } else {
        spelled.parse::<Address>().unwrap();
    }
    spelled.to_ascii_lowercase()
}

impl Cedar {
    pub fn new(lists: &Lists) -> Self {
        let [payee, asset, action, list] = ["Payee", "Asset", "Action", "List"].map(|name| name.parse().unwrap());
        let parsed: PolicySet = include_str!("../rules.cedar").parse().unwrap();
        let named = parsed.policies().map(|rule| rule.new_id(PolicyId::new(rule.annotation("id").unwrap())));

        let capped = |id: &str, caps: Caps, chain: Option<i64>| {
            let limits = [("perTx", caps.per_payment), ("perDay", caps.per_day), ("threshold", caps.threshold)];
            let mut attributes = HashMap::from(limits.map(|(name, limit)| (name.to_owned(), Value::new_long(limit))));
            attributes.extend(chain.map(|chain| ("chains".to_owned(), Value::new_set([Value::new_long(chain)]))));
            Entity::new(uid(&asset, id), attributes, HashSet::new()).unwrap()
        };
        let mut entities = vec![capped("native", ETHER, None)];
        entities.extend(lists.tokens.iter().map(|token| capped(&format!("{token:#x}"), TOKEN, Some(8453))));
        for (name, members) in [("allowed", &lists.allowed), ("denied", &lists.denied)] {
            let member =
                |address| Entity::new_no_attrs(uid(&payee, &format!("{address:#x}")), [uid(&list, name)].into());
            entities.extend(members.iter().map(member));
        }
        Self {
            authorizer: Authorizer::new(),
            rules: PolicySet::from_policies(named).unwrap(),
            entities: Entities::from_entities(entities, None).unwrap(),
            payee,
            asset,
            action,
        }
    }

    pub fn decide(&self, transfer: &Transfer) -> Response {
        let context = [
            ("chain", transfer.chain.parse().unwrap()),
            ("amount", transfer.amount.parse().unwrap()),
            ("spent", transfer.spent),
        ];
        let request = Request::new(
            uid(&self.payee, &normal(&transfer.to)),
            uid(&self.action, transfer.class.as_deref().unwrap_or("value_transfer")),
            uid(&self.asset, transfer.token.as_deref().map(normal).as_deref().unwrap_or("native")),
            Context::from_pairs(context.map(|(name, number)| (name.to_owned(), Value::new_long(number)))).unwrap(),
            None,
        );
        self.authorizer.is_authorized(&request.unwrap(), &self.rules, &self.entities)
    }
}

/// A response in the module's terms, with its reasons sorted. There, a block has no hold among its reasons.
pub fn outcome(response: &Response) -> String {
    assert_eq!(response.diagnostics().errors().count(), 0);
    let mut reasons: Vec<_> = response.diagnostics().reason().map(ToString::to_string).collect();
    match reasons.as_slice() {
        [only] if only == "permit" => "allow []".to_owned(),
        [only] if only == HOLD => format!("needs_approval {reasons:?}"),
        _ => {
            reasons.retain(|reason| reason != HOLD);
            reasons.sort();
            format!("block {reasons:?}")
        }
    }
}
