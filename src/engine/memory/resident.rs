//! A batch in device memory, and its transfers.

use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{Array3, ArrayBase, ArrayView3, ArrayViewD, ArrayViewMut3, ArrayViewMutD};
use ndarray::{Axis, Ix3, IxDyn, RawData, ShapeBuilder, ShapeError, aview_mut1};

use super::{Memory, PooledBuffer};
use crate::error::{Error, Result};
use crate::runtime::{Binding, Buffer, host};
use crate::types::{Layout, Plain, Value, View};

/// A batch of matrices in a buffer that it shares with its clones.
#[derive(Clone)]
pub struct Resident<T> {
    pooled: Arc<PooledBuffer>,
    /// The elements that the buffer was made for. A reused buffer may have room for more.
    len: usize,
    layout: Layout,
    /// Whether the layout is known to stay inside the buffer and to be writable, so that calls need not ask again.
    is_valid: bool,
    element: PhantomData<T>,
}

/// A [`Binding`] that keeps its buffer alive. It has no element type.
pub struct OwnedBinding {
    pooled: Arc<PooledBuffer>,
    layout: Layout,
}

impl OwnedBinding {
    /// A copy of an operand whose elements have `size` bytes, in the context of `memory`.
    pub fn copy_of(memory: &Arc<Memory>, name: &'static str, operand: Binding<'_>, size: usize) -> Result<Self> {
        let Binding { buffer, layout } = operand;
        let span = layout.span(name, buffer.bytes() / size)?;
        let pooled = Arc::new(memory.acquire(span.len() * size)?);
        memory.queue.copy(buffer, span.start * size..span.end * size, &pooled.buffer, 0)?;
        Ok(Self { pooled, layout: Layout { offset: layout.offset - span.start, ..layout } })
    }

    #[inline]
    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.pooled.buffer, layout: self.layout }
    }
}

impl<T: Value> Resident<T> {
    /// `layout` must be dense. The contents are undefined.
    pub fn allocate(memory: &Arc<Memory>, name: &str, layout: Layout) -> Result<Self> {
        let len = memory.check_fits::<T>(name, &layout)?;
        let pooled = Arc::new(memory.acquire(len * size_of::<T>())?);
        Ok(Self { pooled, len, layout, is_valid: true, element: PhantomData })
    }

    /// All of a caller's buffer, as one row.
    pub fn wrap(memory: &Arc<Memory>, buffer: Buffer) -> Self {
        let len = buffer.bytes() / size_of::<T>();
        let pooled = Arc::new(PooledBuffer { buffer: Arc::new(buffer), memory: Arc::clone(memory) });
        Self { pooled, len, layout: Layout::dense(1, [1, len], false), is_valid: true, element: PhantomData }
    }

    /// Sets its whole buffer to zero.
    pub fn clear(&self) -> Result<()> {
        // OpenCL 1.1 cannot fill a buffer, so zeros are sent, this many at a time.
        const CHUNK: usize = 1 << 20;
        let zeros = vec![T::Plain::ZERO; self.len.min(CHUNK)];
        let send = |start| self.memory().queue.write(&self.pooled.buffer, start, &zeros[..CHUNK.min(self.len - start)]);
        (0..self.len).step_by(CHUNK).try_for_each(send)
    }

    /// Copies `array` into a dense `layout`.
    pub fn upload(memory: &Arc<Memory>, name: &str, array: ArrayView3<'_, T>, layout: Layout) -> Result<Self> {
        let tensor = Self::allocate(memory, name, layout)?;
        memory.write(&tensor.pooled.buffer, T::to_plain(tensor.in_storage_order(array)).view())?;
        Ok(tensor)
    }

    /// Copies `array`, in the order of its axes, to the start of the buffer.
    pub fn write(&self, array: ArrayViewD<'_, T>) -> Result<()> {
        let plain = T::to_plain(array);
        let array = if plain.ndim() > 3 { plain.flatten().into_dyn() } else { plain.view().into() };
        self.memory().write(&self.pooled.buffer, as_batch(array.view())?)
    }

    /// Copies a dense batch into an array of its shape.
    pub fn read_into(&self, array: ArrayViewMut3<'_, T>) -> Result<()> {
        self.read(0, self.in_storage_order(array))
    }

    pub fn to_array(&self) -> Result<Array3<T>> {
        let mut array = host::zeros(self.shape())?;
        self.read_view(&View::of(&self.layout, 3), array.view_mut().into_dyn()).map(|()| array)
    }

    /// Copies any tensor in its buffer into an array of that shape.
    pub fn read_view(&self, view: &View, mut array: ArrayViewMutD<'_, T>) -> Result<()> {
        let span = view.span("the tensor", self.len)?;
        if span.is_empty() {
            return Ok(());
        }
        match array.as_slice_mut() {
            Some(elements) if view.is_dense() => {
                return self.read(span.start, as_batch(aview_mut1(elements).into_dyn())?);
            }
            _ if view.is_dense() && view.shape.len() <= 3 => return self.read(span.start, as_batch(array)?),
            _ => {}
        }
        let mut elements = host::zeros([1, 1, span.len()])?;
        self.read(span.start, elements.view_mut())?;
        let strides: Vec<usize> =
            view.axes().map(|(length, step)| if length > 1 { step as usize } else { 0 }).collect();
        let shape = IxDyn(&view.shape).strides(IxDyn(&strides));
        array.assign(&ArrayViewD::from_shape(shape, elements.as_slice().unwrap_or_default()).map_err(shape_error)?);
        Ok(())
    }

    /// Refuses a tensor that reaches outside its buffer, or repeats itself until no buffer could hold it.
    pub fn check_readable(&self, operand: &'static str, view: &View) -> Result<()> {
        view.span(operand, self.len)?;
        self.memory().check_shape::<T>(operand, &view.shape).map(drop)
    }

    /// All of its buffer, as one row.
    pub fn whole(&self) -> Layout {
        Layout::dense(1, [1, self.len], false)
    }

    /// A copy of any operand in the context of `memory`.
    #[cfg(feature = "bindings")]
    pub fn copy_of(memory: &Arc<Memory>, name: &'static str, operand: Binding<'_>) -> Result<Self> {
        let OwnedBinding { pooled, layout } = OwnedBinding::copy_of(memory, name, operand, size_of::<T>())?;
        Ok(Self { len: pooled.buffer.bytes() / size_of::<T>(), pooled, layout, is_valid: false, element: PhantomData })
    }

    /// The same buffer with any layout.
    pub fn with_layout(&self, layout: Layout) -> OwnedBinding {
        OwnedBinding { pooled: Arc::clone(&self.pooled), layout }
    }

    /// Another batch in the same buffer.
    pub fn view(&self, layout: Layout) -> Self {
        Self {
            layout,
            is_valid: layout.span("", self.len).is_ok() && layout.check_writable("").is_ok(),
            ..self.clone()
        }
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Entries, rows and columns.
    #[inline]
    pub fn shape(&self) -> [usize; 3] {
        self.layout.axes().map(|(length, _)| length)
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.pooled.memory
    }

    #[inline]
    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.pooled.buffer, layout: self.layout }
    }

    #[inline]
    pub fn check_input(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        if !Arc::ptr_eq(&self.pooled.memory, memory) {
            return Err(Error::ForeignTensor { operand });
        }
        if self.is_valid { Ok(()) } else { self.layout.span(operand, self.len).map(drop) }
    }

    #[inline]
    pub fn check_output(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        self.check_input(operand, memory)?;
        if self.is_valid { Ok(()) } else { self.layout.check_writable(operand) }
    }

    /// False only if the two have no element in common.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.binding().may_overlap(&other.binding(), size_of::<T>())
    }

    /// Fills `array` with the elements from `start` on.
    fn read(&self, start: usize, array: ArrayViewMut3<'_, T>) -> Result<()> {
        T::fill_plain(array, |plain| self.memory().read(&self.pooled.buffer, start, plain))
    }

    /// Orders the axes of an array of this batch's shape as the batch is stored, by rows or by columns.
    fn in_storage_order<S: RawData>(&self, mut array: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
        if self.layout != Layout::dense(self.layout.entries, self.layout.shape, false) {
            array.swap_axes(1, 2);
        }
        array
    }
}

/// Pads an array of up to three axes to three, with leading axes of length 1.
fn as_batch<S: RawData>(array: ArrayBase<S, IxDyn>) -> Result<ArrayBase<S, Ix3>> {
    (array.ndim()..3).fold(array, |array, _| array.insert_axis(Axis(0))).into_dimensionality().map_err(shape_error)
}

fn shape_error(cause: ShapeError) -> Error {
    Error::Shape(cause.to_string())
}
