//! Compiling components, and running them within limits.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Config, Engine, Store, StoreLimits, StoreLimitsBuilder, Trap};

use super::wasi::{self, Nothing};
use crate::bundle::Module;
use crate::error::{Error, Result};
use crate::files;
use crate::json::Digest;

/// Roughly instructions. The standard module needs some tens of thousands for a transfer.
pub(super) const FUEL_PER_CALL: u64 = 500_000_000;
/// More for `configure`, by the size of the document.
pub(super) const FUEL_PER_POLICY_BYTE: u64 = 2_000;
const MEMORY_BYTES: usize = 256 << 20;
/// The most that one call may hand back.
const RESULT_BYTES: usize = 4 << 20;
const REMEMBERED_MODULES: usize = 32;
const READ_BYTES: usize = 32 << 10;

pub(super) struct State {
    limits: StoreLimits,
    pub wasi: Option<Box<Nothing>>,
    pub host_calls: u32,
}

/// Where modules run. Clones share compiled code.
#[derive(Clone)]
pub struct Sandbox {
    engine: Engine,
    cache: Option<PathBuf>,
    compiled: Arc<Mutex<HashMap<Digest, Compiled>>>,
}

/// A component that is ready to start.
#[derive(Clone)]
pub(super) struct Compiled {
    pub pre: InstancePre<State>,
    imports_wasi: bool,
}

impl Sandbox {
    /// With `cache`, compiled modules are kept in that directory for later processes. They are
    /// native code, so the directory is used only if no other user can write to it.
    pub fn new(cache: Option<PathBuf>) -> Result<Self> {
        let mut config = Config::new();
        config.consume_fuel(true).cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        config.wasm_backtrace_max_frames(None).native_unwind_info(false).generate_address_map(false);
        let engine =
            Engine::new(&config).map_err(|error| Error::Fault(format!("the sandbox cannot start: {error}")))?;
        Ok(Self { engine, cache, compiled: Arc::default() })
    }

    pub(super) fn compile(&self, module: &Module) -> wasmtime::Result<Compiled> {
        let mut remembered = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = remembered.get(&module.digest()) {
            return Ok(compiled.clone());
        }
        let component = self.component(module)?;
        let mut linker = Linker::new(&self.engine);
        let imports_wasi = component.component_type().imports(&self.engine).any(|(name, _)| name.starts_with("wasi:"));
        if imports_wasi {
            wasi::link(&mut linker, &component)?;
        }
        let compiled = Compiled { pre: linker.instantiate_pre(&component)?, imports_wasi };
        if remembered.len() >= REMEMBERED_MODULES {
            remembered.clear();
        }
        remembered.insert(module.digest(), compiled.clone());
        Ok(compiled)
    }

    fn component(&self, module: &Module) -> wasmtime::Result<Component> {
        let is_private = |dir: &&PathBuf| {
            files::make_dir(dir).is_ok() && fs::metadata(dir).is_ok_and(|dir| files::only_we_write(&dir))
        };
        let Some(dir) = self.cache.as_ref().filter(is_private) else {
            return Component::from_binary(&self.engine, module.bytes());
        };
        let mut settings = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{}-{:016x}", module.digest(), settings.finish());
        let path = dir.join(format!("{name}.cwasm"));
        if let Some(component) = self.cached(&path, &name) {
            return Ok(component);
        }
        // Of many processes that start at once, one compiles and the rest wait for it.
        let _compiling = files::lock(&dir.join(format!("{name}.lock")));
        if let Some(component) = self.cached(&path, &name) {
            return Ok(component);
        }
        let component = Component::from_binary(&self.engine, module.bytes())?;
        let mut code = component.serialize()?;
        code.extend(checksum(&name, code.as_slice())?);
        // Without the file, the next start is only slower.
        drop(files::replace(&path, code));
        Ok(component)
    }

    /// The compiled module in this file, if the file ends in its own [`checksum`].
    #[expect(unsafe_code, reason = "wasmtime cannot validate native code")]
    fn cached(&self, path: &Path, name: &str) -> Option<Component> {
        let mut file = File::open(path).ok()?;
        let mut stored = [0; 4];
        let code_bytes = file.metadata().ok().filter(files::only_we_write)?.len().checked_sub(stored.len() as u64)?;
        let found = checksum(name, BufReader::with_capacity(READ_BYTES, file.by_ref().take(code_bytes))).ok()?;
        file.read_exact(&mut stored).ok().filter(|()| stored == found)?;
        // SAFETY: only this user can write the file or its directory, `component` never changes a
        // file in place, and the checksum shows this one to be this engine's output, whole.
        unsafe { Component::deserialize_file(&self.engine, path) }.ok()
    }
}

/// Tells a cache file from one that has decayed or was another module's. Against a forger it is the
/// file's permissions that count.
fn checksum(name: &str, mut code: impl BufRead) -> io::Result<[u8; 4]> {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(name.as_bytes()));
    loop {
        let chunk = code.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.finalize().to_be_bytes());
        }
        hasher.update(chunk);
        let length = chunk.len();
        code.consume(length);
    }
}

/// One instance of a module: started on first use, and thrown away when it faults.
pub(super) struct Instance<T> {
    compiled: Compiled,
    running: Option<(Store<State>, T)>,
}

impl<T: Send> Instance<T> {
    pub(super) fn new(compiled: Compiled) -> Self {
        Self { compiled, running: None }
    }

    /// Runs `call` under the limits, after `start` (with `start_fuel`) if nothing is running.
    ///
    /// Only a fresh instance's fault counts. One that has served before may just have leaked its
    /// memory, and a verdict that rested on earlier calls could not be replayed.
    pub(super) fn call<R: Send>(
        &mut self,
        start_fuel: u64,
        mut start: impl FnMut(&mut Store<State>, &InstancePre<State>) -> wasmtime::Result<T> + Send,
        mut call: impl FnMut(&mut Store<State>, &T) -> wasmtime::Result<R> + Send,
    ) -> wasmtime::Result<R> {
        let Self { compiled, running } = self;
        let has_served = running.is_some();
        let mut run = |running: &mut Option<(Store<State>, T)>| {
            let (store, exports) = match running {
                Some(running) => running,
                None => {
                    let mut store = compiled.store();
                    store.set_fuel(start_fuel)?;
                    let exports = start(&mut store, &compiled.pre)?;
                    running.insert((store, exports))
                }
            };
            store.set_fuel(FUEL_PER_CALL)?;
            store.data_mut().host_calls = 0;
            call(store, exports)
        };
        let mut attempt = || {
            let result = if compiled.imports_wasi { wasi::off_the_runtime(|| run(running)) } else { run(running) };
            result.inspect_err(|_| *running = None)
        };
        attempt().or_else(|fault| if has_served { attempt() } else { Err(fault) })
    }

    /// Throws the instance away, for a fault that only its caller can see.
    pub(super) fn discard(&mut self) {
        self.running = None;
    }
}

impl Compiled {
    fn store(&self) -> Store<State> {
        let limits = StoreLimitsBuilder::new().memory_size(MEMORY_BYTES).memories(2).tables(16).table_elements(1 << 20);
        let limits = limits.instances(64).trap_on_grow_failure(true).build();
        let mut store = Store::new(self.pre.engine(), State { limits, wasi: None, host_calls: 0 });
        store.limiter(|state| &mut state.limits);
        store.set_hostcall_fuel(RESULT_BYTES);
        if self.imports_wasi {
            wasi::limit_calls(&mut store);
        }
        store
    }
}

/// Why a module failed, in a few words.
pub(super) fn cause(error: &wasmtime::Error) -> String {
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => "it ran out of fuel".to_owned(),
        _ => crate::text::clipped(&format!("{error:#}"), 500),
    }
}
