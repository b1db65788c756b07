//! The engine's side of the ggml backend: the functions of `shim/engine.h`, which documents them. The shim is compiled
//! against the user's own ggml, and is their only caller.
//!
//! References here are pointers in C, which the shim never passes as null. No panic leaves these functions.

mod buffer;
mod description;
mod device;
mod graphs;
mod translate;

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::sync::Arc;
use std::{ptr, slice};

use buffer::Buffer;
use description::{Facts, Layout, Node, Operation, Place};
use device::Device;
use gemm_tune::bindings::catch_panic;

/// The cause of a failure, for ggml's log.
#[derive(Clone)]
struct Failure(String);

impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self(cause.to_string())
    }
}

type Result<T> = std::result::Result<T, Failure>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn attempt<T>(call: impl FnOnce() -> Result<T>) -> Option<T> {
    let remember = |Failure(cause)| LAST_ERROR.set(CString::new(cause).unwrap_or_default());
    catch_panic(call).unwrap_or_else(|error| Err(error.into())).map_err(remember).ok()
}

/// # Safety
/// The address must be from `gt_allocate`, and not yet released.
unsafe fn buffer_at<'a>(address: usize) -> &'a Buffer {
    // SAFETY: the caller vouches for it.
    unsafe { &*ptr::with_exposed_provenance(address) }
}

#[unsafe(no_mangle)]
extern "C" fn gt_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|cause| cause.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn gt_count_devices(count: &mut usize) -> bool {
    attempt(|| device::all().map(|all| *count = all.len())).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gt_device_at(index: usize) -> Option<&'static Device> {
    attempt(device::all)?.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn gt_device_facts(device: &Device) -> Facts {
    device.facts()
}

#[unsafe(no_mangle)]
extern "C" fn gt_free_memory(device: &Device) -> u64 {
    attempt(|| Ok(device.free_memory())).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn gt_start(device: &Device) -> bool {
    attempt(|| device.runner()).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gt_finish(device: &Device) -> bool {
    attempt(|| Ok(device.runner()?.finish()?)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gt_stored_bytes(layout: &Layout) -> u64 {
    attempt(|| Ok(layout.stored_bytes() as u64)).unwrap_or(u64::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn gt_allocate(device: &'static Device, bytes: usize) -> Option<Box<Buffer>> {
    let advised = |error| format!("{error}. Offload fewer layers, or use a smaller context or batch");
    attempt(|| Ok(Box::new(Buffer { device, memory: device.runner()?.allocate(bytes).map_err(advised)? })))
}

#[unsafe(no_mangle)]
extern "C" fn gt_release(buffer: Box<Buffer>) {
    attempt(|| {
        buffer.device.forget_graphs();
        drop(buffer);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn gt_fill(buffer: &Buffer, value: u8) -> bool {
    attempt(|| Ok(buffer.device.runner()?.fill(&buffer.memory, value)?)).is_some()
}

/// # Safety
/// The place's buffer must be alive, and `data` must point to `bytes` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn gt_write(layout: &Layout, place: &Place, offset: usize, data: *const u8, bytes: usize) -> bool {
    // SAFETY: the caller vouches for both.
    let (buffer, data) = unsafe { (buffer_at(place.buffer), slice::from_raw_parts(data, bytes)) };
    attempt(|| buffer.write(layout, place.start as usize, offset, data)).is_some()
}

/// # Safety
/// As for `gt_write`.
#[unsafe(no_mangle)]
unsafe extern "C" fn gt_read(layout: &Layout, place: &Place, offset: usize, data: *mut u8, bytes: usize) -> bool {
    // SAFETY: the caller vouches for both.
    let (buffer, data) = unsafe { (buffer_at(place.buffer), slice::from_raw_parts_mut(data, bytes)) };
    attempt(|| buffer.read(layout, place.start as usize, offset, data)).is_some()
}

/// # Safety
/// Both places' buffers must be alive.
#[unsafe(no_mangle)]
unsafe extern "C" fn gt_copy(
    source: &Place,
    source_offset: usize,
    target: &Place,
    target_offset: usize,
    bytes: usize,
) -> bool {
    // SAFETY: the caller vouches for both.
    let (from, to) = unsafe { (buffer_at(source.buffer), buffer_at(target.buffer)) };
    let (start, at) = (source.start as usize + source_offset, target.start as usize + target_offset);
    attempt(|| Ok(to.device.runner()?.copy(&from.memory, start..start + bytes, &to.memory, at)?)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gt_supports(device: &Device, operation: &Operation) -> bool {
    attempt(|| Ok(device.supports(operation))) == Some(true)
}

#[unsafe(no_mangle)]
extern "C" fn gt_replay(device: &Device, id: u64, is_known: &mut bool) -> bool {
    attempt(|| device.replay(id).map(|found| *is_known = found)).is_some()
}

/// # Safety
/// `nodes` must point to `count` nodes, whose buffers are alive.
#[unsafe(no_mangle)]
unsafe extern "C" fn gt_compute(device: &Device, id: u64, nodes: *const Node, count: usize) -> bool {
    // SAFETY: the caller vouches for the nodes.
    let nodes = unsafe { slice::from_raw_parts(nodes, count) };
    // SAFETY: only the addresses in those nodes are asked for.
    attempt(|| device.compute(id, nodes, |address| Arc::clone(&unsafe { buffer_at(address) }.memory))).is_some()
}
