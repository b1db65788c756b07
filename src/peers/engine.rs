//! Our own side of a race: the public call, on device tensors.

use ndarray::{Axis, aview1};

use super::{Peer, Product, Side};
use crate::engine::{DeviceTensor, OptimizedKernelEngine};
use crate::error::Result;

impl Peer for OptimizedKernelEngine {
    fn name(&self) -> &'static str {
        "gemm-tune"
    }

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        let empty = self.zeros((0, 0))?;
        Ok(vec![Box::new(EngineSide { engine: self, product: *product, operands: [(); 3].map(|()| empty.clone()) })])
    }
}

struct EngineSide<'a> {
    engine: &'a OptimizedKernelEngine,
    product: Product,
    operands: [DeviceTensor<f32>; 3],
}

impl Side for EngineSide<'_> {
    fn load(&mut self, buffers: &[Vec<f32>; 3]) -> Result<()> {
        for ((operand, buffer), layout) in self.operands.iter_mut().zip(buffers).zip(self.product.layouts) {
            let whole = self.engine.upload(&aview1(buffer).insert_axis(Axis(0)))?;
            *operand = whole.strided(layout.offset, layout.shape.into(), layout.strides.into());
        }
        Ok(())
    }

    fn call(&mut self) -> Result<()> {
        let [a, b, c] = &mut self.operands;
        self.engine.gemm_into(1.0, a, b, 0.0, c)
    }

    fn wait(&mut self) -> Result<()> {
        self.engine.finish()
    }

    fn read(&mut self, c: &mut [f32]) -> Result<()> {
        let buffer = self.operands[2].strided(0, (1, c.len()), (c.len() as isize, 1)).to_array()?;
        c.iter_mut().zip(buffer).for_each(|(target, value)| *target = value);
        Ok(())
    }
}
