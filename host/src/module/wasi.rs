//! WASI 0.2 with nothing behind it, for modules whose toolchains insist on importing it.
//!
//! There are no files, sockets, arguments or variables. Output is discarded, the clocks stand at
//! zero and every "random" byte is the same, so that no call depends on those before it.

use std::time::Duration;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceTable, ResourceType};
use wasmtime::{CallHook, Store, bail, format_err};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use super::sandbox::State;

/// Time spent in the host burns no fuel, so calls to it are counted instead.
const HOST_CALLS_PER_CALL: u32 = 10_000;
const RANDOM_BYTES_PER_CALL: u64 = 4096;
const RANDOM_BYTE: u8 = 0x2a;
/// The packages that `wasmtime_wasi` implements, at any 0.2 version.
const IMPLEMENTED: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];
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
            let repeating = || Deterministic::new(vec![RANDOM_BYTE]);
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
    trap_the_rest(linker, component)
}

/// Makes each function of any other WASI package trap. componentize-js imports `wasi:http` unasked.
///
/// `Linker::define_unknown_imports_as_traps` would also replace the implemented packages, whenever
/// a module names another patch version of them.
fn trap_the_rest(linker: &mut Linker<State>, component: &Component) -> wasmtime::Result<()> {
    let (engine, mut resources) = (component.engine(), Vec::new());
    for (name, import) in component.component_type().imports(engine) {
        let package = name.strip_prefix("wasi:").and_then(|path| path.split('/').next());
        let (Some(package), ComponentItem::ComponentInstance(interface)) = (package, import.ty) else { continue };
        let mut stub = (!IMPLEMENTED.contains(&package)).then(|| linker.instance(name)).transpose()?;
        for (item, export) in interface.exports(engine) {
            match (export.ty, &mut stub) {
                // One that was met before is another interface's, used here.
                (ComponentItem::Resource(resource), stub) if !resources.contains(&resource) => {
                    resources.push(resource);
                    if let Some(stub) = stub {
                        stub.resource(item, ResourceType::host::<()>(), |_, _| Ok(()))?;
                    }
                }
                (ComponentItem::ComponentFunc(_), Some(stub)) => {
                    let name = name.to_owned();
                    stub.func_new(item, move |_, _, _, _| bail!("a module may not use {name}"))?;
                }
                _ => {}
            }
        }
    }
    Ok(())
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
