//! A payment's way from request to result. Every front end goes through these functions.

mod agents;
mod anchor;
mod approve;
mod drive;
mod group;
mod import;
mod judge;
mod looping;
mod moving;
mod operate;
mod pay;
mod policies;
mod reconcile;
mod records;
mod repeats;
mod status;
mod swap;
mod turns;
mod views;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use agents::{add_agent, revoke_agent};
pub use anchor::AnchorCheck;
pub use approve::{Approval, Lodged};

pub use import::Import;
pub(crate) use judge::{CHANGED, EXPIRED, FROZEN};
pub use looping::{LOOPING, REFUSAL_BYTES_PER_DAY};
pub use moving::{Move, move_ledger};
pub use policies::NO_POLICY;
use policies::Policies;
pub use records::Filter;
pub use status::{BudgetUse, Pulse, Status};
pub use swap::{check_bundle, install, set_policy, set_trust, trusted};
use tempfile::TempDir;
use uuid::Uuid;
pub use views::{Kind, Search, View, Views, particulars};

use crate::error::{Error, Result};
use crate::event::{Event, Mode};
use crate::home::Settings;
use crate::keys::PublicKey;
use crate::ledger::{Ledger, Location, Owners, Transaction};
use crate::module::Policy;
use crate::payment::Payment;
use crate::rail::Rail;

/// What a request came to.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The payment as it stands.
    pub payment: Payment,
    /// Whether this is an earlier request's result, and this request did nothing new.
    pub deduplicated: bool,
}

/// One ledger, the policy in force and a rail. Clones share them, and any number of processes can
/// have the same ledger open.
///
/// Its functions block while another process holds the ledger, usually for under a millisecond.
///
/// ```
/// use spendgate::{Gate, Purpose, Request, Settings, State};
///
/// let home = tempfile::tempdir()?;
/// let gate = Gate::open(Settings::of_home(&home.path().join("gate"))?)?;
/// let request = Request::transfer(8453, "0x1111111111111111111111111111111111111111", "0.005eth")
///     .because(Purpose::new("billing", Some("hosting"), Some("2027-01")));
///
/// let first = gate.propose(&request)?;
/// assert_eq!(first.payment.state, State::Reserved);
/// let retry = gate.propose(&request)?;
/// assert!(retry.deduplicated);
/// assert_eq!(retry.payment.id, first.payment.id);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    core: Mutex<Core>,
    settings: Arc<Settings>,
    location: Location,
    key: PublicKey,
    owners: Owners,
    /// Whether it was opened to spend, having passed a pinned home's checks.
    spends: bool,
    /// Present if it spends on a live ledger.
    rail: Option<Arc<dyn Rail>>,
    /// Read-locked by each task that drives a payment.
    driving: Arc<tokio::sync::RwLock<()>>,
    group: group::Group,
    loops: looping::Loops,
    /// Requests by verdict, and then replays.
    tally: [std::sync::atomic::AtomicU64; 4],
    /// Holds the empty ledger that is shown in place of one that was never started.
    _scratch: Option<TempDir>,
}

struct Core {
    ledger: Ledger,
    policies: Policies,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Spend,
    Examine,
    Operate,
    View,
}

impl Gate {
    /// Opens the gate for spending on the rail that the settings name.
    pub fn open(settings: Settings) -> Result<Self> {
        let location = settings.location(settings.mode())?;
        Self::open_at(settings, location)
    }

    /// Opens one ledger for spending, on the rail that suits it.
    pub fn open_at(settings: Settings, location: Location) -> Result<Self> {
        let rail = (location.mode == Mode::Live).then(|| settings.live_rail()).transpose()?;
        Self::new(settings, location, Use::Spend, rail)
    }

    /// Makes every check that [`Self::open`] makes, for a gate that spends nothing. It starts no
    /// ledger, and so does not settle which one a pinned home keeps.
    pub fn examine(settings: Settings) -> Result<Self> {
        let location = settings.location(settings.mode())?;
        if location.mode == Mode::Live {
            settings.live_rail()?;
        }
        Self::new(settings, location, Use::Examine, None)
    }

    /// Opens the gate for spending on a live rail of the caller's own.
    pub fn with_rail(settings: Settings, rail: Arc<dyn Rail>) -> Result<Self> {
        let location = settings.location(Mode::Live)?;
        Self::new(settings, location, Use::Spend, Some(rail))
    }

    /// Opens one ledger for an operator, who can do everything but propose and send.
    pub fn inspect(settings: Settings, location: Location) -> Result<Self> {
        Self::new(settings, location, Use::Operate, None)
    }

    /// Like [`Self::inspect`], but a ledger that was never used reads as empty and is not started,
    /// so that a mistyped path leaves nothing for a later command to take for the real ledger.
    pub fn view(settings: Settings, location: Location) -> Result<Self> {
        Self::new(settings, location, Use::View, None)
    }

    /// Opens, for an operator, whichever of the settings' ledgers has this payment.
    pub fn holding(settings: &Settings, id: Uuid) -> Result<Self> {
        let mut trouble = None;
        for location in settings.candidates()? {
            match Self::view(settings.clone(), location).and_then(|gate| Ok(gate.payment(id)?.map(|_| gate))) {
                Ok(Some(gate)) => return Ok(gate),
                Ok(None) => {}
                Err(error) => trouble = trouble.or(Some(error)),
            }
        }
        Err(trouble.unwrap_or_else(|| Error::refused("unknown_payment", format!("there is no payment {id}"))))
    }

    fn new(settings: Settings, location: Location, usage: Use, rail: Option<Arc<dyn Rail>>) -> Result<Self> {
        let (settings, spends) = (Arc::new(settings), usage == Use::Spend);
        let (home, mut policies) = (&settings.home, Policies::new(Arc::clone(&settings)));
        let is_checked = spends || usage == Use::Examine;
        if is_checked {
            settings.check_overrides()?;
            home.check_ledger(&location)?;
            // A run that is refused must not be the one that picks a pinned home's ledger.
            if settings.policy.is_some() {
                policies.for_approving(None)?;
            }
        }
        let key = settings.gate_key()?;
        let is_new = home.first_ledger(location.mode)?.as_ref() != Some(&location);
        let starts = matches!(usage, Use::Spend | Use::Operate);
        let database = home.database_of(&location, starts)?;
        let scratch = (!starts && home.is_unused(&location)).then(tempfile::tempdir);
        let scratch = scratch.transpose().map_err(Error::at(&std::env::temp_dir()))?;
        let (stored, dir) = match &scratch {
            Some(scratch) => (Location { path: scratch.path().join("empty.db"), ..location }, scratch.path()),
            None => (location.clone(), home.dir()),
        };
        let database = database.filter(|_| scratch.is_none());
        let ledger = Ledger::open(&stored, dir, database, key.clone(), settings.clock.clone(), is_new)?;
        let owners = ledger.owners.clone();
        let core = Mutex::new(Core { ledger, policies });
        let gate = Self(Arc::new(Shared {
            core,
            settings,
            location,
            key: key.public(),
            owners,
            spends,
            rail,
            driving: Arc::default(),
            group: Default::default(),
            loops: Default::default(),
            tally: Default::default(),
            _scratch: scratch,
        }));
        if is_checked {
            gate.import_predecessor()?;
        }
        if spends && is_new {
            gate.settings().home.remember_ledger(gate.location())?;
        }
        Ok(gate)
    }

    /// The key that signs its records.
    pub fn public_key(&self) -> PublicKey {
        self.0.key
    }

    /// Its ledger.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// What it was opened with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The payment with this id, as last recorded.
    pub fn payment(&self, id: Uuid) -> Result<Option<Payment>> {
        self.core().ledger.read(|transaction| transaction.find_payment(id))
    }

    /// Refuses unless the policy in force could be spent under.
    pub fn check_policy(&self) -> Result<()> {
        self.core().policies.for_spending(None, self.0.location.mode == Mode::Live).map(drop)
    }

    fn core(&self) -> MutexGuard<'_, Core> {
        // A panic unwinds through the transaction, which rolls back, so nothing is left half done.
        self.0.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write<T>(&self, work: impl FnOnce(&mut Transaction, &mut Policies) -> Result<T>) -> Result<T> {
        let Core { ledger, policies } = &mut *self.core();
        ledger.write(|transaction| work(transaction, policies))
    }

    fn spendable<'a>(&self, policies: &'a mut Policies, earlier: Option<&str>) -> Result<&'a mut Policy> {
        if !self.0.spends {
            return Err(Error::Usage("this gate was opened for inspection, and spends nothing".to_owned()));
        }
        policies.for_spending(earlier, self.0.location.mode == Mode::Live)
    }

    /// The policy that decides in this transaction. It is looked up under the ledger's lock, so
    /// that no decision follows a bundle's `activated` record under an earlier bundle.
    fn deciding<'a>(
        &self,
        transaction: &mut Transaction,
        policies: &'a mut Policies,
        earlier: Option<&str>,
    ) -> Result<&'a mut Policy> {
        let policy = self.spendable(policies, earlier)?;
        swap::check_not_rolled_back(transaction, &self.0.settings.home, policy.bundle())?;
        swap::note_activation(transaction, policy.bundle())?;
        Ok(policy)
    }

    /// The operator's words, while the ledger or the whole home is frozen.
    fn frozen(&self, transaction: &Transaction) -> Result<Option<String>> {
        Ok(self.0.settings.home.frozen()?.or_else(|| transaction.standing().frozen.clone()))
    }
}

/// Records a refusal. It comes back inside `Ok`, so that the transaction commits.
fn recorded<T>(transaction: &mut Transaction, id: Option<Uuid>, result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(Error::Refused { code, message }) => {
            transaction.note(id, Event::Refused { code: code.to_owned(), detail: message.clone() })?;
            Ok(Err(Error::Refused { code, message }))
        }
        other => other.map(Ok),
    }
}
