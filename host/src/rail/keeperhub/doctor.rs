//! Checking a KeeperHub account against a policy, with requests that only read.

use serde_json::Value;
use tokio::time::Instant;

use super::KeeperHub;
use crate::action::Amount;
use crate::http::{READ_TIMEOUT, flag, items, text};
use crate::module::Description;
use crate::rail::Diagnosis;

impl KeeperHub {
    async fn get(&self, path: &[&str]) -> Result<Value, String> {
        let answer = self.read(path, None, Instant::now() + READ_TIMEOUT).await?;
        if answer.status == 200 { Ok(answer.body) } else { Err(answer.summary()) }
    }

    pub(super) async fn examine(&self, policy: &Description) -> Vec<Diagnosis> {
        let key = self.get(&["api", "keys"]).await.map(|_| format!("accepted by {}", self.endpoint.origin()));
        let mut found = vec![Diagnosis::new("API key", key)];
        if found.iter().any(|diagnosis| !diagnosis.ok) {
            return found;
        }
        let wallet = self.get(&["api", "user", "wallet"]).await.and_then(|wallet| {
            let address = text(&wallet, "/walletAddress").filter(|_| flag(&wallet, "/hasWallet") == Some(true));
            address
                .map(|address| format!("payments come from {address}"))
                .ok_or("the organization has no wallet".to_owned())
        });
        found.push(Diagnosis::new("wallet", wallet));
        if let Ok(cap) = self.get(&["api", "analytics", "spend-cap"]).await
            && let Some(Ok(cap)) = text(&cap, "/effectiveDailyCapWei").map(str::parse::<Amount>)
        {
            let words = format!("KeeperHub itself allows {} of native coin per UTC day", cap.in_whole_units(18));
            found.push(Diagnosis::new("service cap", Ok(words)));
        }
        let chains = self.get(&["api", "chains"]).await;
        for &id in &policy.chain_ids {
            let enabled = chains.as_ref().map_err(String::clone).and_then(|chains| {
                let chain =
                    items(chains, "").iter().find(|chain| chain.get("chainId").is_some_and(|listed| *listed == id));
                let chain = chain
                    .filter(|chain| flag(chain, "/isEnabled") != Some(false))
                    .ok_or("KeeperHub does not offer it")?;
                Ok(format!("{} is enabled", text(chain, "/name").unwrap_or("it")))
            });
            found.push(Diagnosis::new(format!("chain {id}"), enabled));
            found.push(Diagnosis::new(format!("node for chain {id}"), self.examine_node(id, policy).await));
        }
        found
    }

    async fn examine_node(&self, chain_id: u64, policy: &Description) -> Result<String, String> {
        let Some(node) = self.nodes.of(chain_id) else {
            return Ok(
                "none is set, so payments rest on KeeperHub's word; set SPENDGATE_RPC_URL to confirm them".to_owned()
            );
        };
        node.examine(policy).await
    }
}
