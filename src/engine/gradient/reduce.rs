//! The gradient of a reduction.

use ndarray::IxDyn;

use crate::element::Element;
use crate::engine::operand::OnDevice;
use crate::engine::{Axes, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::ops::reduce::Reduction;
use crate::view;

impl OptimizedKernelEngine {
    /// Starts the gradient of a loss by the input of a [`reduce`](Self::reduce), given its gradient `dy` by the result.
    ///
    /// Elements that tie for a maximum or a minimum share alike, as in PyTorch's `amax`. Factors of a product may be 0.
    pub fn reduce_gradient<T: Element>(
        &self,
        reduction: Reduction,
        input: &(impl Tensor<T> + ?Sized),
        axes: impl Into<Axes>,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let (axes, shape) = (axes.into(), input.as_source().shape().to_vec());
        let (dy, axes) = (self.upstream(dy, &axes.reduce(&shape)?)?, axes.keep_dims(true));
        let dy = self.reshaped(&dy, &axes.reduce(&shape)?)?;
        let over_axes = |reduction, tensor: &OnDevice<T>| self.reduce(reduction, tensor, axes.clone());
        let spread = |text: &str, others: &[(&str, &dyn Tensor<T>)]| {
            let mut dx = OnDevice::allocate(&self.opencl()?.memory, "the gradient", &shape)?;
            self.map_into(&text.parse()?, &[others, &[("dy", &dy)]].concat(), &mut dx).map(|()| dx)
        };
        match reduction {
            Reduction::Sum => spread("dy", &[]),
            Reduction::Mean => {
                spread(&format!("dy / {}", view::elements(&shape) / view::elements(dy.shape()).max(1)), &[])
            }
            Reduction::Max | Reduction::Min => {
                let x = self.on_device("the input", input)?;
                // The scale cancels. It keeps a count of ties within the range of `f16`.
                let wins = self.map(&"(x == y) / 16384".parse()?, &[("x", &x), ("y", &over_axes(reduction, &x)?)])?;
                spread("wins * (dy / ties)", &[("wins", &wins), ("ties", &over_axes(Reduction::Sum, &wins)?)])
            }
            Reduction::Product => {
                let x = self.on_device("the input", input)?;
                let of_each = |text: &str| self.map(&text.parse()?, &[("x", &x)]);
                let rest = over_axes(Reduction::Product, &of_each("x == 0 ? 1 : x")?)?;
                let zeros = over_axes(Reduction::Sum, &of_each("x == 0")?)?;
                let others = "dy * (zeros == 0 ? rest / x : zeros == 1 and x == 0 ? rest : 0)";
                spread(others, &[("x", &x), ("rest", &rest), ("zeros", &zeros)])
            }
            Reduction::All | Reduction::Any => {
                Err(Error::invalid("reduction", &reduction.to_string(), "it has no gradient"))
            }
        }
    }
}
