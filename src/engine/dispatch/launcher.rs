//! Runs products on the engine's device.

use std::sync::Arc;

use ndarray::ArrayViewMut3;
use parking_lot::{Mutex, MutexGuard};

use super::{Dispatcher, Route};
use crate::engine::Choice;
use crate::engine::api::gemm::{Formula, Product};
use crate::engine::memory::Memory;
use crate::engine::memory::matrix::{Output, staged_layout};
use crate::engine::memory::resident::Resident;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::gemm::{Math, pose};
use crate::runtime::{Binding, Call, End, Scalar, copy, host};
use crate::types::{Element, Layout, Plain, ProductOf};

#[derive(Debug)]
pub struct OpenCl {
    pub dispatcher: Arc<Dispatcher>,
    /// Loops repeat one kind of call, which then need not be posed and looked up again.
    latest: Mutex<Option<Posed>>,
    pub memory: Arc<Memory>,
}

/// What the layouts of A, B and C come to: see [`pose`].
#[derive(Debug)]
struct Posed {
    given: [Layout; 3],
    math: Math,
    is_aligned: bool,
    layouts: [Layout; 3],
    swapped: bool,
    route: Arc<Route>,
}

impl OpenCl {
    pub fn new(dispatcher: Arc<Dispatcher>, memory: Arc<Memory>) -> Self {
        Self { dispatcher, latest: Mutex::new(None), memory }
    }

    /// Refuses inputs, or a C of the engine's making, that this device cannot take.
    pub fn check<T: Element>(&self, product: &Product<'_, T>) -> Result<()> {
        self.check_inputs(product)?;
        self.memory.check_fits::<T>("C", &product.dense_output()).map(drop)
    }

    /// The kernel for a problem. It is built if need be.
    pub fn explain(&self, op: &Op) -> Result<Choice> {
        Ok(self.dispatcher.route(&self.memory.context, op)?.choice.clone())
    }

    /// Starts the product, into a new C.
    pub fn start<T: Element>(&self, product: &Product<'_, T>) -> Result<Resident<T>> {
        self.check_inputs(product)?;
        let c = Resident::<T>::allocate(&self.memory, "C", product.dense_output())?;
        self.enqueue(product, &c)?;
        Ok(c)
    }

    /// Waits for the product only if C is on the host. If it then fails, and beta is not 0, C is as it was.
    #[inline]
    pub fn multiply<T: Element, U: ProductOf<T>>(&self, product: &Product<'_, T>, c: Output<'_, U>) -> Result<()> {
        self.check_inputs(product)?;
        match c {
            Output::Host(c) => self.round_trip(product, c),
            Output::Device(c) => {
                c.check_output("C", &self.memory)?;
                self.enqueue(product, c)
            }
        }
    }

    #[inline]
    fn check_inputs<T: Element>(&self, product: &Product<'_, T>) -> Result<()> {
        self.memory.context.description().check_dtype(T::DTYPE)?;
        product.inputs[0].check("A", &self.memory)?;
        product.inputs[1].check("B", &self.memory)
    }

    fn round_trip<T: Element, U: ProductOf<T>>(
        &self,
        product: &Product<'_, T>,
        mut c: ArrayViewMut3<'_, U>,
    ) -> Result<()> {
        let layout = staged_layout(&c);
        if product.formula.scalars[1] == T::Sum::ZERO {
            let staged = Resident::allocate(&self.memory, "C", layout)?;
            return self.enqueue(product, &staged).and_then(|()| staged.read_into(c));
        }
        let staged = Resident::upload(&self.memory, "C", c.view(), layout)?;
        self.enqueue(product, &staged)?;
        // A download can fail halfway, and the host would then need the old C.
        if !layout.runs_along_rows() {
            c.swap_axes(1, 2);
        }
        let (mut result, rows) =
            (host::zeros(c.dim().into())?, if layout.runs_along_rows() { layout } else { layout.t() });
        staged.view(rows).read_into(result.view_mut()).map(|()| copy(result.view(), c))
    }

    #[inline]
    fn enqueue<T: Element, U: ProductOf<T>>(&self, product: &Product<'_, T>, c: &Resident<U>) -> Result<()> {
        if let Some(finish) = product.finish {
            return self.enqueue_fused(product, finish, c);
        }
        if product.has_no_terms() {
            return self.scale(product.formula, c.binding(), None);
        }
        let launch = |a: &Resident<T>, b: &Resident<T>| {
            self.launch(product.formula, [a.binding(), b.binding(), c.binding()], None)
        };
        let [a, b] = &product.inputs;
        match (a.usable_beside(c), b.usable_beside(c)) {
            (Some(a), Some(b)) => launch(a, b),
            _ => launch(&a.stage("A", c)?, &b.stage("B", c)?),
        }
    }

    /// C = beta · C, as a product with no terms, which reads no input. Its alpha is 0, since an infinite one would make
    /// NaN. It may enqueue nothing.
    pub fn scale<S: Element>(&self, formula: Formula<S>, c: Binding<'_>, end: End<'_>) -> Result<()> {
        let [_, beta] = formula.scalars;
        if c.layout.is_empty() || beta == S::ONE {
            return Ok(());
        }
        self.launch(Formula { scalars: [S::ZERO, beta], ..formula }, no_terms(c), end)
    }

    /// Runs a product of operands that have been checked, and whose inputs are clear of C.
    #[inline]
    pub fn launch<S: Element>(&self, formula: Formula<S>, [a, b, c]: [Binding<'_>; 3], end: End<'_>) -> Result<()> {
        let (given, math) = (|| [a.layout, b.layout, c.layout], formula.math);
        let is_aligned = a.buffer.is_aligned() && b.buffer.is_aligned() && c.buffer.is_aligned();
        let mut latest = self.latest.lock();
        let Posed { layouts, swapped, route, .. } = match &*latest {
            Some(posed) if posed.given == given() && posed.math == math && posed.is_aligned == is_aligned => posed,
            // A build must not hold up other threads' calls.
            _ => MutexGuard::unlocked(&mut latest, || self.pose(given(), math, is_aligned))
                .map(|posed| latest.insert(posed))?,
        };
        let buffers = if *swapped { [b.buffer, a.buffer, c.buffer] } else { [a.buffer, b.buffer, c.buffer] };
        let operands = [0, 1, 2].map(|operand| Binding { buffer: buffers[operand], layout: layouts[operand] });
        let call = Call { operands: &operands, scalars: &formula.scalars.map(Scalar::new) };
        route.launch(&self.memory, call, end)
    }

    /// Runs any problem, on operands that pose it, have been checked, and lie in its order.
    pub fn run(&self, op: &Op, operands: &[Binding<'_>], scalars: &[Scalar], end: End<'_>) -> Result<()> {
        let route = self.dispatcher.route(&self.memory.context, op)?;
        route.launch(&self.memory, Call { operands, scalars }, end)
    }

    fn pose(&self, given: [Layout; 3], math: Math, is_aligned: bool) -> Result<Posed> {
        let mut layouts = given;
        let (gemm, swapped) = pose(&mut layouts, math);
        let op = Op::Gemm(if is_aligned { gemm } else { gemm.unaligned() });
        let route = self.dispatcher.route(&self.memory.context, &op)?;
        Ok(Posed { given, math, is_aligned, layouts, swapped, route })
    }
}

/// The operands of a product into C whose k is 0.
pub fn no_terms(c: Binding<'_>) -> [Binding<'_>; 3] {
    let [m, n] = c.layout.shape;
    let [a, b] = [Layout::matrix(0, [m, 0], [0, 1]), Layout::matrix(0, [0, n], [1, 0])];
    [Binding { layout: a, ..c }, Binding { layout: b, ..c }, c]
}
