//! Copies between host arrays and contiguous ranges of device buffers.
//!
//! A driver copies pageable memory on one thread, which takes far longer than the GEMM on a GPU. So large arrays are
//! double-buffered through pinned memory: all cores copy one buffer while the other is on the bus. An integrated GPU
//! has no bus, so all cores copy straight into its mapped buffer, or out of it.

use ndarray::{ArrayView3, ArrayViewMut3, Axis, Ix3, ShapeError, SliceInfo, SliceInfoElem, s};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{Buffer, Context, Pinned, Queue, host};
use crate::error::{Error, Result};
use crate::os::threads;
use crate::types::Plain;

/// The bytes in each pinned buffer, in the smallest array that is pinned or mapped, and in one thread's task.
const CHUNK: usize = 8 << 20;
const MIN_LARGE: usize = 1 << 20;
const TASK_BYTES: usize = 256 << 10;

/// The pinned buffers, which are made when they are first needed. The first is the next to be used.
#[derive(Debug, Default)]
pub struct Staging(Mutex<Option<Result<[Pinned; 2]>>>);

impl Staging {
    /// Copies `array`, in the order of its axes, to the start of `buffer`. The caller may reuse it at once.
    pub fn write<T: Plain>(
        &self,
        context: &Context,
        queue: &Queue,
        buffer: &Buffer,
        array: ArrayView3<'_, T>,
    ) -> Result<()> {
        if is_mapped::<T>(context, queue, array.len()) {
            return queue.write_mapped(buffer, 0..array.len(), |elements| {
                ArrayViewMut3::from_shape(array.dim(), elements).map(|target| copy(array, target)).map_err(misshapen)
            });
        }
        let Some(mut pair) = self.pinned::<T>(context, queue, array.len()) else {
            if let Some(elements) = array.as_slice() {
                return queue.write(buffer, 0, elements);
            }
            let mut dense = host::zeros(array.dim().into())?;
            dense.assign(&array);
            return queue.write(buffer, 0, dense.as_slice().unwrap_or_default());
        };
        let mut at = 0;
        for chunk in chunks(array.dim().into(), CHUNK / size_of::<T>()).map(|chunk| array.slice(chunk)) {
            let bytes = chunk.len() * size_of::<T>();
            copy(chunk, shaped(&mut pair[0], chunk.dim())?);
            pair[0].send(queue, bytes, buffer, at)?;
            pair.reverse();
            at += bytes;
        }
        Ok(())
    }

    /// Waits for all earlier commands, and fills `array` with the elements from `start` on.
    pub fn read<T: Plain>(
        &self,
        context: &Context,
        queue: &Queue,
        buffer: &Buffer,
        start: usize,
        mut array: ArrayViewMut3<'_, T>,
    ) -> Result<()> {
        if is_mapped::<T>(context, queue, array.len()) {
            return queue.read_mapped(buffer, start..start + array.len(), |elements| {
                ArrayView3::from_shape(array.dim(), elements).map(|source| copy(source, array)).map_err(misshapen)
            });
        }
        let Some(mut pair) = self.pinned::<T>(context, queue, array.len()) else {
            if let Some(elements) = array.as_slice_mut() {
                return queue.read(buffer, start, elements);
            }
            let mut dense = host::zeros(array.dim().into())?;
            return queue.read(buffer, start, dense.as_slice_mut().unwrap_or_default()).map(|()| array.assign(&dense));
        };
        let (mut at, mut arriving) = (start * size_of::<T>(), None);
        for chunk in chunks(array.dim().into(), CHUNK / size_of::<T>()).map(Some).chain([None]) {
            if let Some(bytes) = chunk.map(|chunk| array.slice(chunk).len() * size_of::<T>()) {
                pair[0].fetch(queue, bytes, buffer, at)?;
                at += bytes;
            }
            pair.reverse();
            if let Some(target) = std::mem::replace(&mut arriving, chunk).map(|chunk| array.slice_mut(chunk)) {
                copy(shaped(&mut pair[0], target.dim())?.view(), target);
            }
        }
        Ok(())
    }

    /// The pinned buffers, if they would help and are free. Waiting for them could deadlock: while its copy runs on the
    /// pool, the thread that holds them may pick up another caller's task.
    fn pinned<T>(
        &self,
        context: &Context,
        queue: &Queue,
        elements: usize,
    ) -> Option<MappedMutexGuard<'_, [Pinned; 2]>> {
        if !is_large::<T>(elements) || context.device().shares_host_memory() {
            return None;
        }
        let new = || Pinned::new(context, queue, CHUNK);
        MutexGuard::try_map(self.0.try_lock()?, |slot| slot.get_or_insert_with(|| Ok([new()?, new()?])).as_mut().ok())
            .ok()
    }
}

fn is_large<T>(elements: usize) -> bool {
    elements >= MIN_LARGE / size_of::<T>()
}

fn is_mapped<T>(context: &Context, queue: &Queue, elements: usize) -> bool {
    is_large::<T>(elements) && context.device().maps_in_place() && !queue.is_borrowed()
}

fn misshapen(cause: ShapeError) -> Error {
    Error::Environment(cause.to_string())
}

fn shaped<T: Plain>(pinned: &mut Pinned, dim: (usize, usize, usize)) -> Result<ArrayViewMut3<'_, T>> {
    ArrayViewMut3::from_shape(dim, pinned.elements()?).map_err(misshapen)
}

/// Cuts an array into chunks of at most `room` elements, which follow each other in the order of its axes.
fn chunks(shape: [usize; 3], room: usize) -> impl Iterator<Item = SliceInfo<[SliceInfoElem; 3], Ix3, Ix3>> {
    let steps = [room / (shape[1] * shape[2]), room / shape[2], room].map(|step| step.max(1));
    let cuts =
        move |axis: usize| (0..shape[axis]).step_by(steps[axis]).map(move |at| at..shape[axis].min(at + steps[axis]));
    cuts(0).flat_map(move |entries| {
        cuts(1).flat_map(move |rows| {
            let entries = entries.clone();
            cuts(2).map(move |columns| s![entries.clone(), rows.clone(), columns])
        })
    })
}

/// Copies an array to another of its shape, on all cores if it is large.
pub fn copy<T: Copy + Send + Sync>(source: ArrayView3<'_, T>, mut target: ArrayViewMut3<'_, T>) {
    match (source.len() * size_of::<T>() > TASK_BYTES).then(threads::pool).flatten() {
        Some(pool) => pool.install(|| copy_in_halves(source, target)),
        None => target.assign(&source),
    }
}

fn copy_in_halves<T: Copy + Send + Sync>(source: ArrayView3<'_, T>, mut target: ArrayViewMut3<'_, T>) {
    let outermost = (0..3).map(Axis).find(|&axis| source.len_of(axis) > 1);
    let Some(axis) = outermost.filter(|_| source.len() * size_of::<T>() > TASK_BYTES) else {
        return target.assign(&source);
    };
    let middle = source.len_of(axis) / 2;
    let ((source_1, source_2), (target_1, target_2)) = (source.split_at(axis, middle), target.split_at(axis, middle));
    rayon::join(|| copy_in_halves(source_1, target_1), || copy_in_halves(source_2, target_2));
}
