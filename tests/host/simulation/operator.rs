//! An honest operator, who approves, swaps, freezes and resolves, and whose machine's clock jumps.

use std::time::Duration;

use spendgate::{Gate, Grant, Payment, PrivateKey, State, Uuid};

use super::agents;
use super::fleet::Fleet;
use super::machine::{self, SLIGHTLY_BEHIND_MS, chance, count, pause, pick, roll};
use super::terms::DAY_SECONDS;
use super::world::World;

const FAR_BEHIND_MS: u64 = 1000 * DAY_SECONDS * 1000;

fn recently_heard(world: &World, state: State) -> Option<Uuid> {
    let model = &world.state().model;
    let ids = model.answers.iter().rev().filter(|(_, (_, heard))| *heard == state);
    pick(&ids.take(4).map(|(id, _)| *id).collect::<Vec<_>>())
}

async fn approve(fleet: &Fleet) -> Option<()> {
    let (world, id) = (&fleet.world, recently_heard(&fleet.world, State::Held)?);
    let hold = fleet.ask(async |gate| gate.hold(id)).await?;
    let sign = |key| Grant::sign(&hold, "operator", key, machine::clock(None));
    if chance(10) {
        let forged = sign(&PrivateKey::generate().unwrap());
        let accepted = fleet.ask(async |gate| gate.approve(&forged)).await;
        world.state().model.require(accepted.is_none(), || "only approvers approve: a stranger did".to_owned());
        return None;
    }
    let approver = usize::from(chance(50));
    let grant = sign(&world.approvers[approver]);
    // Told first, since a gate that fails to answer may have lodged it all the same.
    world.state().model.granted(
        id,
        approver,
        hold.decision.reasons.iter().any(|reason| reason == "possible-duplicate"),
    );
    fleet.ask(async |gate| gate.approve(&grant)).await?;
    count("operator approval");
    // Whether or not it has its quorum.
    if chance(50) {
        let (decision, _) = world.state().model.answers[&id];
        agents::hear(fleet, decision, &fleet.ask(async |gate| gate.execute(id).await).await?);
    }
    Some(())
}

/// Records what the wallet shows, if that is final.
pub fn resolve(world: &World, desk: &Gate, payment: &Payment) {
    let (key, state) = (payment.attempts.as_ref().unwrap().parcel.key, &mut *world.state());
    let Some(paid) = state.books.truth(&mut state.model, key) else { return };
    match desk.resolve(payment.id, paid, None, "seen in the wallet") {
        Ok(_) => {
            count("operator resolution");
            state.model.told(key, paid);
        }
        Err(error) => assert_eq!(error.code(), "payment_busy", "{error}"),
    }
}

pub fn set_frozen(world: &World, desk: &Gate, is_frozen: bool) {
    machine::enter(None);
    if is_frozen { desk.freeze("a drill") } else { desk.unfreeze("it is over") }.unwrap();
    world.state().model.is_frozen = is_frozen;
}

/// Never returns. No fault touches `desk`, so what is done there is surely done.
pub async fn act(fleet: &Fleet, desk: &Gate) {
    let world = &*fleet.world;
    loop {
        pause(0..10_000).await;
        if machine::is_off() {
            continue;
        }
        machine::enter(None);
        if world.state().model.is_frozen && chance(40) {
            set_frozen(world, desk, false);
        }
        if chance(30) {
            machine::set_clock_behind(0);
        }
        match roll(0..200) {
            0..40 => drop(approve(fleet).await),
            40..44 => {
                let id = recently_heard(world, pick(&[State::Held, State::Reserved]).unwrap());
                if let Some(id) = id.filter(|id| desk.reject(*id, "no").is_ok()) {
                    world.state().model.rejected(id);
                }
            }
            44..52 => desk
                .status(100)
                .unwrap()
                .open
                .iter()
                .filter(|_| chance(50))
                .for_each(|payment| resolve(world, desk, payment)),
            52..55 => drop(fleet.ask(async |gate| gate.reconcile(Duration::from_secs(5)).await).await),
            55..58 => world.swap(),
            58..60 => set_frozen(world, desk, true),
            60..65 => machine::leap(roll(400..1000)),
            65..71 => machine::leap(roll(DAY_SECONDS / 2..DAY_SECONDS * 3 / 2)),
            71..74 => machine::set_clock_behind(roll(0..SLIGHTLY_BEHIND_MS)),
            74..76 => {
                count("machine clock behind");
                machine::set_clock_behind(FAR_BEHIND_MS);
            }
            _ => {}
        }
    }
}
