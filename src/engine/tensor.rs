//! Matrices that stay on the device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::memory::{Lease, Memory};
use crate::backend::Binding;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::Layout;

/// A matrix in device memory, so that calls can follow each other with no copies.
///
/// It is a handle: clones, transposes and strided views all share one buffer, and see each other's writes in the order
/// of the calls. It can only be used with the engine that made it.
#[derive(Clone)]
pub struct DeviceTensor<T> {
    lease: Arc<Lease>,
    /// The elements that the buffer was made for. A reused buffer may have room for more.
    len: usize,
    layout: Layout,
    /// Whether the layout is known to stay inside the buffer and to be writable, so that calls need not ask again.
    sound: bool,
    element: PhantomData<T>,
}

impl<T: Element> DeviceTensor<T> {
    /// Its rows and columns.
    pub fn dim(&self) -> (usize, usize) {
        self.layout.shape.into()
    }

    /// Its transpose, with no copy.
    #[must_use]
    pub fn t(&self) -> Self {
        self.with_layout(self.layout.t())
    }

    /// Another matrix in the same buffer, with element `(i, j)` at `offset + i * strides.0 + j * strides.1` from the
    /// buffer's start. Strides may be negative, and an input's may be zero.
    ///
    /// If the view reaches outside the buffer, the call that uses it fails, and says which operand it was.
    #[must_use]
    pub fn strided(&self, offset: usize, dim: (usize, usize), strides: (isize, isize)) -> Self {
        self.with_layout(Layout { offset, shape: dim.into(), strides: strides.into() })
    }

    /// Waits for the calls that write it, and copies it to the host.
    pub fn to_array(&self) -> Result<Array2<T>> {
        const NAME: &str = "the tensor";
        let Layout { offset, shape, strides } = self.layout;
        let (span, len) = (self.span(NAME)?, self.lease.memory.check_fits::<T>(NAME, shape)?);
        let mut elements = host_zeros(span.len())?;
        self.lease.memory.queue.read(&self.lease.buffer, span.start, &mut elements)?;
        if len > 0 && strides != Layout::dense(shape, false).strides {
            let mut gathered = host_zeros(len)?;
            for (index, element) in gathered.iter_mut().enumerate() {
                let step = (index / shape[1]) as isize * strides[0] + (index % shape[1]) as isize * strides[1];
                *element = elements[(offset - span.start).wrapping_add_signed(step)];
            }
            elements = gathered;
        }
        Array2::from_shape_vec(shape, elements)
            .map_err(|cause| Error::invalid("shape", &format!("{shape:?}"), cause.to_string()))
    }

    /// A tensor with undefined contents and a dense `layout`.
    pub(super) fn allocate(memory: &Arc<Memory>, name: &str, layout: Layout) -> Result<Self> {
        let len = memory.check_fits::<T>(name, layout.shape)?;
        Ok(Self {
            lease: Arc::new(memory.lease(len * size_of::<T>())?),
            len,
            layout,
            sound: true,
            element: PhantomData,
        })
    }

    pub(super) fn zeros(memory: &Arc<Memory>, shape: [usize; 2]) -> Result<Self> {
        // OpenCL 1.1 cannot fill a buffer, so zeros are sent, this many at a time.
        const PIECE: usize = 1 << 20;
        let tensor = Self::allocate(memory, "the matrix", Layout::dense(shape, false))?;
        let zeros = vec![T::ZERO; tensor.len.min(PIECE)];
        for start in (0..tensor.len).step_by(PIECE) {
            memory.queue.write(&tensor.lease.buffer, start, &zeros[..PIECE.min(tensor.len - start)])?;
        }
        Ok(tensor)
    }

    /// Copies `array` into a tensor with a dense `layout`.
    pub(super) fn upload(memory: &Arc<Memory>, name: &str, array: ArrayView2<'_, T>, layout: Layout) -> Result<Self> {
        let tensor = Self::allocate(memory, name, layout)?;
        let lines = if tensor.is_by_rows() { array } else { array.reversed_axes() };
        if let Some(elements) = lines.as_slice() {
            memory.queue.write(&tensor.lease.buffer, 0, elements)?;
        } else {
            let mut elements = host_zeros(tensor.len)?;
            elements.iter_mut().zip(lines).for_each(|(target, source)| *target = *source);
            memory.queue.write(&tensor.lease.buffer, 0, &elements)?;
        }
        Ok(tensor)
    }

    /// Copies a tensor with a dense layout into an array of its shape.
    pub(super) fn read_into(&self, array: ArrayViewMut2<'_, T>) -> Result<()> {
        let (tensor, mut lines) =
            if self.is_by_rows() { (self.clone(), array) } else { (self.t(), array.reversed_axes()) };
        match lines.as_slice_mut() {
            Some(elements) => self.lease.memory.queue.read(&self.lease.buffer, 0, elements),
            None => tensor.to_array().map(|copy| lines.assign(&copy)),
        }
    }

    /// The same matrix in a buffer of its own.
    pub(super) fn copy(&self, name: &'static str) -> Result<Self> {
        let (span, memory) = (self.span(name)?, &self.lease.memory);
        let copy = Self::allocate(memory, name, Layout::dense([1, span.len()], false))?;
        memory.queue.copy::<T>(&self.lease.buffer, span.start, span.len(), &copy.lease.buffer)?;
        Ok(copy.with_layout(Layout { offset: self.layout.offset - span.start, ..self.layout }))
    }

    pub(super) fn memory(&self) -> &Arc<Memory> {
        &self.lease.memory
    }

    pub(super) fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.lease.buffer, layout: self.layout }
    }

    #[inline]
    pub(super) fn check_input(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        if !Arc::ptr_eq(&self.lease.memory, memory) {
            return Err(Error::ForeignTensor { operand });
        }
        if self.sound { Ok(()) } else { self.span(operand).map(drop) }
    }

    #[inline]
    pub(super) fn check_output(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        self.check_input(operand, memory)?;
        if self.sound { Ok(()) } else { self.layout.check_writable(operand) }
    }

    /// Whether the two reach into the same stretch of one buffer.
    #[inline]
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let meet = |one: Range<usize>, two: Range<usize>| one.start < two.end && two.start < one.end;
        Arc::ptr_eq(&self.lease, &other.lease)
            && self.span("").is_ok_and(|one| other.span("").is_ok_and(|two| meet(one, two)))
    }

    fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, sound: layout.span("", self.len).is_ok() && layout.check_writable("").is_ok(), ..self.clone() }
    }

    fn span(&self, operand: &'static str) -> Result<Range<usize>> {
        self.layout.span(operand, self.len)
    }

    fn is_by_rows(&self) -> bool {
        self.layout == Layout::dense(self.layout.shape, false)
    }
}

impl<T> fmt::Debug for DeviceTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout { offset, shape, strides } = &self.layout;
        f.debug_struct("DeviceTensor").field("shape", shape).field("strides", strides).field("offset", offset).finish()
    }
}

/// A device may hold more than the host can, and that must be an error rather than an abort.
fn host_zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfHostMemory { bytes: len as u128 * size_of::<T>() as u128 })
}
