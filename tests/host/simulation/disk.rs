//! The C library's writes and syncs, replaced in this test program so that they can fail under
//! SQLite and the gate as a real disk's do. Threads that simulate nothing get the real ones.
#![expect(unsafe_code, reason = "the product has no hook for this, and should have none")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use super::machine::{self, Step};

const EIO: c_int = 5;
const ENOSPC: c_int = 28;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
/// SQLite starts its write-ahead log, and each frame in it, with a write of one of these lengths.
const LOG_HEADER_BYTES: [usize; 2] = [32, 24];

type Write = unsafe extern "C" fn(c_int, *const c_void, usize, i64) -> isize;
type Sync = unsafe extern "C" fn(c_int) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn __errno_location() -> *mut c_int;
}

/// # Safety
/// `F` must be the type of the C library's function of this name.
unsafe fn real<F>(name: &CStr) -> F {
    unsafe { std::mem::transmute_copy(&dlsym(RTLD_NEXT, name.as_ptr())) }
}

static PWRITE: LazyLock<Write> = LazyLock::new(|| unsafe { real(c"pwrite64") });
static FSYNC: LazyLock<Sync> = LazyLock::new(|| unsafe { real(c"fsync") });
static FDATASYNC: LazyLock<Sync> = LazyLock::new(|| unsafe { real(c"fdatasync") });

fn fail(errno: c_int) -> c_int {
    unsafe { *__errno_location() = errno };
    -1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize {
    if !machine::step(Step::Write) {
        return fail(ENOSPC) as isize;
    }
    if LOG_HEADER_BYTES.contains(&length) {
        machine::logged(offset.cast_unsigned());
    }
    unsafe { PWRITE(file, bytes, length, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize {
    unsafe { pwrite64(file, bytes, length, offset) }
}

fn sync(file: c_int, real: Sync) -> c_int {
    if !machine::step(Step::Sync) {
        return fail(EIO);
    }
    machine::synced(|| {
        std::fs::read_link(format!("/proc/self/fd/{file}")).is_ok_and(|path| path.to_string_lossy().ends_with("-wal"))
    });
    unsafe { real(file) }
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    sync(file, *FSYNC)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    sync(file, *FDATASYNC)
}
