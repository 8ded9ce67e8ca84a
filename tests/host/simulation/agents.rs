//! Agents that retry, reword, run twice and come back days later.

use spendgate::{Outcome, State};

use super::fleet::Fleet;
use super::machine::{chance, count, pause, pick, roll};
use super::model::{Decision, Model};
use super::terms::{AGENTS, Transfer, Wish};

const RECENT: usize = 10;

fn choose(model: &mut Model) -> Decision {
    let (known, wording) = (model.decisions.len(), model.decisions.len() as u64);
    let recent = pick(&(known.saturating_sub(RECENT)..known).collect::<Vec<_>>());
    let heard = |is_wanted: fn(State) -> bool| {
        let answers = model.answers.values().rev().filter(|(_, state)| is_wanted(*state));
        pick(&answers.take(RECENT).map(|(decision, _)| *decision).collect::<Vec<_>>())
    };
    let (earlier, rewords) = match roll(0..100) {
        0..12 => (recent, false),
        12..22 => (heard(State::is_open), false),
        22..34 => (heard(State::is_waiting), false),
        34..38 => (heard(|state| state == State::Failed), false),
        38..42 => (pick(&(0..known).collect::<Vec<_>>()), chance(30)),
        42..50 => (recent, true),
        50..54 => (heard(State::is_open), true),
        _ => (None, false),
    };
    let epoch = chance(40).then(|| roll(0..3));
    match earlier.map(|decision| model.decisions[decision].wish) {
        Some(wish) if rewords => {
            model.decide(Wish { wording, epoch: if chance(60) { wish.epoch } else { epoch }, ..wish })
        }
        Some(wish) => model.decide(wish),
        None => model.decide(Wish { transfer: Transfer::any(), agent: roll(0..AGENTS), wording, epoch }),
    }
}

pub fn hear(fleet: &Fleet, decision: Decision, Outcome { payment, deduplicated }: &Outcome) {
    count(&format!("answer {}", if *deduplicated { "replayed" } else { payment.state.name() }));
    payment
        .decision
        .iter()
        .flat_map(|decision| &decision.reasons)
        .for_each(|reason| count(&format!("reason {reason}")));
    fleet.world.state().model.answered(decision, payment);
}

/// Makes requests until the world has had enough.
pub async fn act(fleet: &Fleet) {
    while fleet.world.take_request() {
        pause(0..if chance(3) { 900_000 } else { 10_000 }).await;
        let decision = choose(&mut fleet.world.state().model);
        let request = fleet.world.state().model.decisions[decision].wish.request();
        if chance(75) {
            fleet.ask(async |gate| gate.pay(&request).await).await.inspect(|outcome| hear(fleet, decision, outcome));
        } else if let Some(proposed) = fleet.ask(async |gate| gate.propose(&request)).await {
            hear(fleet, decision, &proposed);
            if proposed.payment.state.is_waiting() && chance(85) {
                pause(0..60_000).await;
                let executed = fleet.ask(async |gate| gate.execute(proposed.payment.id).await).await;
                executed.inspect(|outcome| hear(fleet, decision, outcome));
            }
        }
    }
}
