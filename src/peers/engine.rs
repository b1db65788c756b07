//! Our own side of a race: the public call, on device tensors.

use ndarray::{Axis, Ix3, aview1};

use super::{Peer, Product, Side};
use crate::element::{Element, for_dtypes};
use crate::engine::{DeviceTensor, GemmOptions, OptimizedKernelEngine, OutputType};
use crate::error::Result;

impl Peer for OptimizedKernelEngine {
    fn name(&self) -> &'static str {
        "gemm-tune"
    }

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        Ok(vec![for_dtypes!(product.dtypes(), side(self, product))])
    }
}

fn side<'a, T: Element, U: Element + OutputType<T, Element = U>>(
    engine: &'a OptimizedKernelEngine,
    product: &Product,
) -> Box<dyn Side + 'a> {
    let options = product.options().output();
    Box::new(EngineSide::<T, U> { engine, product: *product, options, inputs: Default::default(), output: Vec::new() })
}

struct EngineSide<'a, T, U> {
    engine: &'a OptimizedKernelEngine,
    product: Product,
    options: GemmOptions<U>,
    /// For each operand, a view of each set.
    inputs: [Vec<DeviceTensor<T, Ix3>>; 2],
    output: Vec<DeviceTensor<U, Ix3>>,
}

impl<T, U> EngineSide<'_, T, U> {
    fn upload<E: Element>(&self, operand: usize, bytes: &[u8]) -> Result<Vec<DeviceTensor<E, Ix3>>> {
        let whole = self.engine.upload(&aview1(bytemuck::cast_slice::<u8, E>(bytes)).insert_axis(Axis(0)))?;
        Ok((0..self.product.sets).map(|set| self.product.view(operand, set, &whole)).collect())
    }
}

impl<T: Element, U: Element + OutputType<T, Element = U>> Side for EngineSide<'_, T, U> {
    /// The old buffer is freed first, so that the new one can take its place.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        if let Some(input) = self.inputs.get_mut(operand) {
            input.clear();
            self.inputs[operand] = self.upload(operand, bytes)?;
        } else {
            self.output.clear();
            self.output = self.upload(operand, bytes)?;
        }
        Ok(())
    }

    fn call(&mut self, set: usize) -> Result<()> {
        let ([a, b], c) = (&self.inputs, &mut self.output);
        self.engine.gemm_with(U::ONE, &a[set], &b[set], U::ZERO, &mut c[set], &self.options)
    }

    fn wait(&mut self) -> Result<()> {
        self.engine.finish()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        let len = c.len() / size_of::<U>();
        let start = self.output[0].strided(0, (1, len), (len as isize, 1)).to_array()?;
        c.copy_from_slice(bytemuck::cast_slice(start.as_slice().unwrap_or_default()));
        Ok(())
    }
}
