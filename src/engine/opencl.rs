//! Runs products on the engine's device.

use std::sync::Arc;

use ndarray::ArrayViewMut3;
use parking_lot::{Mutex, MutexGuard};

use super::Choice;
use super::dispatch::{Dispatcher, Route};
use super::matrix::{Output, staged_layout};
use super::memory::Memory;
use super::product::{Product, pose};
use super::resident::Resident;
use crate::backend::{Call, Scalar};
use crate::element::sealed::Sealed;
use crate::element::{Element, ProductOf};
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::Op;
use crate::ops::gemm::Math;

#[derive(Debug)]
pub struct OpenCl {
    dispatcher: Dispatcher,
    /// Loops repeat one kind of call, which then need not be posed and looked up again.
    latest: Mutex<Option<Posed>>,
    pub memory: Arc<Memory>,
}

/// What the layouts of A, B and C come to: see [`pose`].
#[derive(Debug)]
struct Posed {
    given: [Layout; 3],
    math: Math,
    layouts: [Layout; 3],
    swapped: bool,
    route: Arc<Route>,
}

impl OpenCl {
    pub fn new(dispatcher: Dispatcher, memory: Arc<Memory>) -> Self {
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

    /// Waits for the product only if C is on the host.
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

    fn round_trip<T: Element, U: ProductOf<T>>(&self, product: &Product<'_, T>, c: ArrayViewMut3<'_, U>) -> Result<()> {
        let staged = if product.scalars[1] == T::Sum::ZERO {
            Resident::allocate(&self.memory, "C", staged_layout(&c))?
        } else {
            Resident::upload(&self.memory, "C", c.view(), staged_layout(&c))?
        };
        self.enqueue(product, &staged)?;
        staged.read_into(c)
    }

    #[inline]
    fn enqueue<T: Element, U: ProductOf<T>>(&self, product: &Product<'_, T>, c: &Resident<U>) -> Result<()> {
        if product.has_no_terms() {
            return self.scale(product, c);
        }
        let [a, b] = &product.inputs;
        match (a.usable_beside(c), b.usable_beside(c)) {
            (Some(a), Some(b)) => self.launch(product, [a, b], c),
            _ => self.launch(product, [&a.stage("A", c)?, &b.stage("B", c)?], c),
        }
    }

    /// C = beta · C, as a product with no terms, which reads no input. Its alpha is 0, since an infinite one would make
    /// NaN.
    fn scale<T: Element, U: ProductOf<T>>(&self, product: &Product<'_, T>, c: &Resident<U>) -> Result<()> {
        let ([_, beta], [m, n]) = (product.scalars, c.layout().shape);
        if c.layout().is_empty() || beta == T::Sum::ONE {
            return Ok(());
        }
        let (a, b) = (c.view(Layout::matrix(0, [m, 0], [0, 1])), c.view(Layout::matrix(0, [0, n], [1, 0])));
        self.launch(&Product { scalars: [T::Sum::ZERO, beta], ..*product }, [&a, &b], c)
    }

    /// Runs the product on these operands in place of its own.
    #[inline]
    fn launch<T: Element, I: Element, U: Element>(
        &self,
        product: &Product<'_, T>,
        [a, b]: [&Resident<I>; 2],
        c: &Resident<U>,
    ) -> Result<()> {
        let (given, math) = (|| [a.layout(), b.layout(), c.layout()], product.math);
        let mut latest = self.latest.lock();
        let Posed { layouts, swapped, route, .. } = match &*latest {
            Some(posed) if posed.given == given() && posed.math == math => posed,
            // A build must not hold up other threads' calls.
            _ => MutexGuard::unlocked(&mut latest, || self.pose(given(), math)).map(|posed| latest.insert(posed))?,
        };
        if product.is_callers {
            route.count_call();
        }
        let (a, b) = if *swapped { (b, a) } else { (a, b) };
        let operands = [a.bound_as(layouts[0]), b.bound_as(layouts[1]), c.bound_as(layouts[2])];
        let call = Call { operands: &operands, scalars: &product.scalars.map(Scalar::new) };
        route.executable.submit(&self.memory.context, &self.memory.queue, call)
    }

    fn pose(&self, given: [Layout; 3], math: Math) -> Result<Posed> {
        let mut layouts = given;
        let (op, swapped) = pose(&mut layouts, math);
        Ok(Posed { given, math, layouts, swapped, route: self.dispatcher.route(&self.memory.context, &op)? })
    }
}
