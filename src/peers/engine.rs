//! Our own side of a race: the public call, on device tensors.

use ndarray::{Axis, Ix3, aview1};

use super::{Peer, Product, Side};
use crate::element::{Element, for_dtype};
use crate::engine::{DeviceTensor, GemmOptions, OptimizedKernelEngine};
use crate::error::Result;

impl Peer for OptimizedKernelEngine {
    fn name(&self) -> &'static str {
        "gemm-tune"
    }

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        Ok(vec![for_dtype!(product.dtype, side(self, product))])
    }
}

fn side<'a, T: Element>(engine: &'a OptimizedKernelEngine, product: &Product) -> Box<dyn Side + 'a> {
    let options = GemmOptions::new().conjugate_a(product.conjugates[0]).conjugate_b(product.conjugates[1]);
    Box::new(EngineSide::<T> { engine, product: *product, options, operands: Default::default() })
}

struct EngineSide<'a, T> {
    engine: &'a OptimizedKernelEngine,
    product: Product,
    options: GemmOptions,
    /// For each operand, a view of each set.
    operands: [Vec<DeviceTensor<T, Ix3>>; 3],
}

impl<T: Element> Side for EngineSide<'_, T> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.operands[operand].clear();
        let whole = self.engine.upload(&aview1(bytemuck::cast_slice::<u8, T>(bytes)).insert_axis(Axis(0)))?;
        let axes = self.product.operands[operand].layout.axes();
        let (dim, strides) = (axes.map(|(length, _)| length).into(), axes.map(|(_, stride)| stride).into());
        let view = |set: usize| whole.strided_batch(self.product.offsets(set)[operand], dim, strides);
        self.operands[operand] = (0..self.product.sets).map(view).collect();
        Ok(())
    }

    fn call(&mut self, set: usize) -> Result<()> {
        let [a, b, c] = &mut self.operands;
        self.engine.gemm_with(T::ONE, &a[set], &b[set], T::ZERO, &mut c[set], &self.options)
    }

    fn wait(&mut self) -> Result<()> {
        self.engine.finish()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        let len = c.len() / size_of::<T>();
        let start = self.operands[2][0].strided(0, (1, len), (len as isize, 1)).to_array()?;
        c.copy_from_slice(bytemuck::cast_slice(start.as_slice().unwrap_or_default()));
        Ok(())
    }
}
