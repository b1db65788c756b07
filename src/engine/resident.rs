//! A batch in device memory, and its transfers.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array3, ArrayBase, ArrayView3, ArrayViewMut3, Ix3, RawData};

use super::memory::{Lease, Memory};
use crate::backend::{Binding, host};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::Layout;

/// A view of a buffer that it shares with its clones.
#[derive(Clone)]
pub struct Resident<T> {
    lease: Arc<Lease>,
    /// The elements that the buffer was made for. A reused buffer may have room for more.
    len: usize,
    layout: Layout,
    /// Whether the layout is known to stay inside the buffer and to be writable, so that calls need not ask again.
    sound: bool,
    element: PhantomData<T>,
}

impl<T: Element> Resident<T> {
    /// One with undefined contents and a dense `layout`.
    pub fn allocate(memory: &Arc<Memory>, name: &str, layout: Layout) -> Result<Self> {
        let len = memory.check_fits::<T>(name, &layout)?;
        let lease = Arc::new(memory.lease(len * size_of::<T>())?);
        Ok(Self { lease, len, layout, sound: true, element: PhantomData })
    }

    pub fn zeros(memory: &Arc<Memory>, layout: Layout) -> Result<Self> {
        // OpenCL 1.1 cannot fill a buffer, so zeros are sent, this many at a time.
        const PIECE: usize = 1 << 20;
        let tensor = Self::allocate(memory, "the tensor", layout)?;
        let zeros = vec![T::ZERO; tensor.len.min(PIECE)];
        for start in (0..tensor.len).step_by(PIECE) {
            memory.queue.write(&tensor.lease.buffer, start, &zeros[..PIECE.min(tensor.len - start)])?;
        }
        Ok(tensor)
    }

    /// Copies `array` into a dense `layout`.
    pub fn upload(memory: &Arc<Memory>, name: &str, array: ArrayView3<'_, T>, layout: Layout) -> Result<Self> {
        let tensor = Self::allocate(memory, name, layout)?;
        memory.write(&tensor.lease.buffer, tensor.in_own_order(array))?;
        Ok(tensor)
    }

    /// Copies a dense batch into an array of its shape.
    pub fn read_into(&self, array: ArrayViewMut3<'_, T>) -> Result<()> {
        self.lease.memory.read(&self.lease.buffer, 0, self.in_own_order(array))
    }

    pub fn to_array(&self) -> Result<Array3<T>> {
        const NAME: &str = "the tensor";
        let (layout, span) = (self.layout, self.span(NAME)?);
        self.lease.memory.check_fits::<T>(NAME, &layout)?;
        if layout.is_empty()
            || layout == (Layout { offset: span.start, ..Layout::dense(layout.items, layout.shape, false) })
        {
            return self.read(span.start, self.shape());
        }
        let (elements, mut array) = (self.read(span.start, [1, 1, span.len()])?, host::zeros(self.shape())?);
        for ((item, row, column), element) in array.indexed_iter_mut() {
            let steps =
                [item, row, column].into_iter().zip(layout.axes()).map(|(at, (_, stride))| at as isize * stride);
            *element = elements[[0, 0, (layout.offset - span.start).wrapping_add_signed(steps.sum())]];
        }
        Ok(array)
    }

    /// The same batch in a buffer of its own.
    pub fn copy(&self, name: &'static str) -> Result<Self> {
        Self::copy_of(&self.lease.memory, name, self.binding())
    }

    /// A copy of any operand in the context of `memory`.
    pub fn copy_of(memory: &Arc<Memory>, name: &'static str, Binding { buffer, layout }: Binding<'_>) -> Result<Self> {
        let span = layout.span(name, buffer.bytes() / size_of::<T>())?;
        let copy = Self::allocate(memory, name, Layout::dense(1, [1, span.len()], false))?;
        memory.queue.copy(buffer, span.start * size_of::<T>()..span.end * size_of::<T>(), &copy.lease.buffer, 0)?;
        Ok(copy.view(Layout { offset: layout.offset - span.start, ..layout }))
    }

    /// Another batch in the same buffer.
    pub fn view(&self, layout: Layout) -> Self {
        Self { layout, sound: layout.span("", self.len).is_ok() && layout.check_writable("").is_ok(), ..self.clone() }
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Items, rows and columns.
    #[inline]
    pub fn shape(&self) -> [usize; 3] {
        self.layout.axes().map(|(length, _)| length)
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.lease.memory
    }

    #[inline]
    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.lease.buffer, layout: self.layout }
    }

    #[inline]
    pub fn check_input(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        if !Arc::ptr_eq(&self.lease.memory, memory) {
            return Err(Error::ForeignTensor { operand });
        }
        if self.sound { Ok(()) } else { self.span(operand).map(drop) }
    }

    #[inline]
    pub fn check_output(&self, operand: &'static str, memory: &Arc<Memory>) -> Result<()> {
        self.check_input(operand, memory)?;
        if self.sound { Ok(()) } else { self.layout.check_writable(operand) }
    }

    /// False only if the two have no element in common.
    #[inline]
    pub fn may_overlap<U: Element>(&self, other: &Resident<U>) -> bool {
        Arc::ptr_eq(&self.lease, &other.lease) && self.layout.may_overlap(&other.layout)
    }

    fn span(&self, operand: &'static str) -> Result<Range<usize>> {
        self.layout.span(operand, self.len)
    }

    /// The elements from `start` on, as an array of this shape.
    fn read(&self, start: usize, shape: [usize; 3]) -> Result<Array3<T>> {
        let mut array = host::zeros(shape)?;
        self.lease.memory.read(&self.lease.buffer, start, array.view_mut())?;
        Ok(array)
    }

    /// An array of a dense batch's shape, with its axes in the order in which that batch lies.
    fn in_own_order<S: RawData>(&self, mut array: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
        if self.layout != Layout::dense(self.layout.items, self.layout.shape, false) {
            array.swap_axes(1, 2);
        }
        array
    }
}
