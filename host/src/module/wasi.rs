//! WASI 0.2 with nothing behind it, for modules whose toolchains insist on importing it.
//!
//! There are no files, sockets, arguments or variables. Output is discarded, the clocks stand at
//! zero and "random" bytes repeat.

use std::time::Duration;

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{CallHook, Store, bail, format_err};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use super::sandbox::State;

/// Time spent in the host burns no fuel, so calls to it are counted instead.
const HOST_CALLS_PER_CALL: u32 = 10_000;
const RANDOM_BYTES_PER_CALL: u64 = 4096;
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

pub(super) struct Nothing {
    context: WasiCtx,
    table: ResourceTable,
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let nothing = self.wasi.get_or_insert_with(|| {
            let repeating = || Deterministic::new((1..=251).collect());
            let mut context = WasiCtx::builder();
            context.wall_clock(Stopped).monotonic_clock(Stopped);
            context.secure_random(repeating()).insecure_random(repeating()).insecure_random_seed(0);
            context.max_random_size(RANDOM_BYTES_PER_CALL);
            context.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            Box::new(Nothing { context: context.build(), table: ResourceTable::new() })
        });
        WasiCtxView { ctx: &mut nothing.context, table: &mut nothing.table }
    }
}

pub(super) fn link(linker: &mut Linker<State>, component: &Component) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // A sleeping module would hold the ledger's lock and burn no fuel.
    let mut clock = linker.allow_shadowing(true).instance(MONOTONIC_CLOCK)?;
    for timer in ["subscribe-instant", "subscribe-duration"] {
        clock.func_new(timer, |_, _, _, _| bail!("a module may not sleep"))?;
    }
    for reading in ["now", "resolution"] {
        clock.func_wrap(reading, move |_, (): ()| Ok((u64::from(reading == "resolution"),)))?;
    }
    linker.define_unknown_imports_as_traps(component)
}

pub(super) fn limit_calls(store: &mut Store<State>) {
    store.call_hook(|mut store, hook| {
        store.data_mut().host_calls += u32::from(matches!(hook, CallHook::CallingHost));
        if store.data().host_calls > HOST_CALLS_PER_CALL {
            bail!("it called the host over {HOST_CALLS_PER_CALL} times");
        }
        Ok(())
    });
}

/// Runs `call` where no async runtime is: WASI's blocking functions start one of their own.
pub(super) fn off_the_runtime<R: Send>(call: impl FnOnce() -> wasmtime::Result<R> + Send) -> wasmtime::Result<R> {
    if tokio::runtime::Handle::try_current().is_err() {
        return call();
    }
    std::thread::scope(|scope| scope.spawn(call).join()).unwrap_or_else(|_| Err(format_err!("WASI failed")))
}
