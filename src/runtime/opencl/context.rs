//! A context on one device, with the programs that belong to it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lru::LruCache;
use opencl3::context::context::{create_context, release_context, retain_context};
use opencl3::memory::{
    CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, create_buffer, release_mem_object,
};
use parking_lot::Mutex;

use super::handle::Handle;
use super::{Buffer, Device, Program, Result, failed_to, watchdog};
use crate::error::Error;
use crate::os::{driver, logging};
use crate::runtime::BinaryCache;
use crate::types::{Description, DeviceKind, Source};

/// Programs kept loaded. Others come back from the disk cache.
const MAX_PROGRAMS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// An engine's counts of kernel builds and allocations, and the device memory that it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Kernels compiled from source.
    pub builds: u64,
    /// Kernels loaded from the disk cache.
    pub cache_loads: u64,
    /// Device buffers allocated.
    pub allocations: u64,
    /// The bytes in its device buffers now: tensors, scratch, and idle buffers that are kept for reuse.
    pub memory_bytes: u64,
    /// The peak of `memory_bytes`.
    pub peak_memory_bytes: u64,
}

/// An OpenCL context.
#[derive(Debug)]
pub struct Context {
    programs: Mutex<LruCache<Source, Program>>,
    /// The outcome of each self-test so far: the reason that it failed, or `None`.
    self_tests: Mutex<HashMap<Source, Option<String>>>,
    /// After the programs, so that it is released after them.
    pub(super) handle: Handle,
    device: &'static Device,
    cache: Option<BinaryCache>,
    builds: AtomicU64,
    cache_loads: AtomicU64,
    allocations: AtomicU64,
    live_bytes: Arc<AtomicU64>,
    peak_bytes: AtomicU64,
}

impl Context {
    /// A context on `device` that keeps its binaries in `cache`.
    pub fn new(device: &'static Device, cache: Option<PathBuf>) -> Result<Self> {
        let open = if device.kind() == DeviceKind::Cpu { shared_context } else { new_context };
        Ok(Self::over(driver::call(|| open(device))?, device, cache))
    }

    pub(super) fn over(handle: Handle, device: &'static Device, cache: Option<PathBuf>) -> Self {
        Self {
            programs: Mutex::new(LruCache::new(MAX_PROGRAMS)),
            self_tests: Mutex::default(),
            handle,
            device,
            cache: cache.map(|folder| BinaryCache::new(folder, device.description())),
            builds: AtomicU64::new(0),
            cache_loads: AtomicU64::new(0),
            allocations: AtomicU64::new(0),
            live_bytes: Arc::default(),
            peak_bytes: AtomicU64::new(0),
        }
    }

    /// The device.
    #[inline]
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// What plans need to know of the device.
    #[inline]
    pub fn description(&self) -> &'static Description {
        self.device.description()
    }

    /// What has been built and allocated so far.
    pub fn statistics(&self) -> Statistics {
        let memory_bytes = self.live_bytes.load(Relaxed);
        Statistics {
            builds: self.builds.load(Relaxed),
            cache_loads: self.cache_loads.load(Relaxed),
            allocations: self.allocations.load(Relaxed),
            memory_bytes,
            peak_memory_bytes: self.peak_bytes.load(Relaxed).max(memory_bytes),
        }
    }

    /// A buffer with undefined contents. OpenCL has no empty buffers, so it holds at least one byte.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.create_buffer(bytes, None)
    }

    /// A buffer with these contents, which are not empty. It waits for no queue.
    pub(crate) fn filled(&self, mut contents: Vec<u8>) -> Result<Buffer> {
        self.create_buffer(contents.len(), Some(&mut contents))
    }

    fn create_buffer(&self, bytes: usize, contents: Option<&mut [u8]>) -> Result<Buffer> {
        self.description().check_buffer(bytes as u128, || "a buffer".to_owned())?;
        let (copies, source): (_, *mut c_void) =
            contents.map_or((0, ptr::null_mut()), |contents| (CL_MEM_COPY_HOST_PTR, contents.as_mut_ptr().cast()));
        let flags = CL_MEM_READ_WRITE | copies | if self.device.maps_in_place() { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // SAFETY: the context is alive, the contents have the buffer's size and are copied at once, and the new buffer
        // has no other owner.
        let handle = unsafe {
            let raw = create_buffer(self.handle.raw(), flags, bytes.max(1), source);
            Handle::adopt(raw.map_err(failed_to("allocate a buffer"))?, release_mem_object)
        };
        self.allocations.fetch_add(1, Relaxed);
        self.peak_bytes.fetch_max(self.live_bytes.fetch_add(bytes as u64, Relaxed) + bytes as u64, Relaxed);
        Ok(Buffer::new(handle, bytes, Arc::clone(&self.live_bytes)))
    }

    /// The program for `source`: from memory, from disk, or else from the compiler.
    ///
    /// A new build must pass `test` before it is returned or kept, so whatever is in the cache has passed under this
    /// driver. A refusal for its group limit is cached too. Threads that want one program wait for one build.
    pub fn program(&self, source: &Source, test: impl FnOnce(&Program) -> Result<()> + Send) -> Result<Program> {
        let mut programs = self.programs.lock();
        let load = || {
            let source = &watchdog::source_for(source, self.description());
            self.load(source).map_or_else(|| self.build(source, test), Ok)
        };
        programs.try_get_or_insert_ref(source, || driver::build(self.description().can.runs_a_linker, load)).cloned()
    }

    /// Runs a self-test once, and returns why the driver cannot build `source` or fails `test`, if so. The outcome is
    /// cached on disk too, unless an OpenCL call failed, which a full device or another kernel may have caused.
    pub fn self_test(&self, source: &Source, test: impl FnOnce(&Program) -> Result<()> + Send) -> Option<String> {
        let run = || {
            let error = self.program(source, test).err();
            // A compiler may go on for pages.
            let failure = error.as_ref().and_then(|error| error.to_string().lines().next().map(str::to_owned));
            if let Some(cache) = &self.cache
                && error.as_ref().is_none_or(Error::is_the_programs_fault)
            {
                cache.store_self_test(source, failure.as_deref());
            }
            failure
        };
        let cached = || self.cache.as_ref()?.load_self_test(source);
        self.self_tests.lock().entry(source.clone()).or_insert_with(|| cached().unwrap_or_else(run)).clone()
    }

    fn load(&self, source: &Source) -> Option<Program> {
        let program = Program::from_binary(self, &self.cache.as_ref()?.load(source)?, source.options).ok()?;
        let program = program.with_companions(source.companions.iter().map(|it| self.load(it)).collect::<Option<_>>()?);
        self.cache_loads.fetch_add(1, Relaxed);
        logging::debug(format_args!("loaded the program {} from the cache", source.fingerprint()));
        Some(program)
    }

    fn build(&self, source: &Source, test: impl FnOnce(&Program) -> Result<()>) -> Result<Program> {
        if let Some([size, limit]) = self.cache.as_ref().and_then(|cache| cache.load_group_limit(source)) {
            return Err(Error::GroupLimit { size, limit });
        }
        self.builds.fetch_add(1, Relaxed);
        logging::debug(format_args!("building the program {}", source.fingerprint()));
        // The configs of a family often share a companion.
        let companion = |source| self.load(source).map_or_else(|| Program::from_source(self, source), Ok);
        let companions = source.companions.iter().map(companion).collect::<Result<_>>()?;
        let program = Program::from_source(self, source)?.with_companions(companions);
        test(&program).inspect_err(|error| {
            if let (Some(cache), &Error::GroupLimit { size, limit }) = (&self.cache, error) {
                cache.store_group_limit(source, [size, limit]);
            }
        })?;
        for (source, program) in source.programs().zip([&program].into_iter().chain(&program.companions)) {
            if let Some(cache) = &self.cache
                && let Some(binary) = program.binary()
            {
                cache.store(source, &binary);
            }
        }
        Ok(program)
    }
}

fn new_context(device: &Device) -> Result<Handle> {
    let raw =
        create_context(&[device.raw()], ptr::null(), None, ptr::null_mut()).map_err(failed_to("create a context"))?;
    // SAFETY: the context was just created, and nothing else owns it.
    Ok(unsafe { Handle::adopt(raw, release_context) })
}

/// A CPU has one context for the whole process, because PoCL spends most of a second on reading its library into each
/// context that builds. On a GPU that would hold on to device memory, and to a context that a kernel has broken.
fn shared_context(device: &Device) -> Result<Handle> {
    static CONTEXTS: Mutex<BTreeMap<usize, Handle>> = Mutex::new(BTreeMap::new());
    let raw = match CONTEXTS.lock().entry(device.raw().addr()) {
        Entry::Occupied(known) => known.get().raw(),
        Entry::Vacant(place) => place.insert(new_context(device)?).raw(),
    };
    // SAFETY: the map never gives up its reference, and these are the functions for a context.
    unsafe { Handle::share(raw, retain_context, release_context) }.map_err(failed_to("keep a context"))
}
