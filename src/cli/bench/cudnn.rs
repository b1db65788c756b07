//! cuDNN's convolution of NCHW tensors, with the algorithms that its own search finds fastest. Sums are in `f32` for
//! the 16-bit types, and tf32 is used only for a problem that permits it.

use std::ffi::c_void;
use std::ptr;

use super::{Layer, Peer, Side};
use crate::cli::cuda::{Address, Buffer, Cuda};
use crate::cli::library::{Library, check, functions};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::Geometry;
use crate::runtime::{Device, Scalar};
use crate::types::{Dtype, Precision};

type Handle = *mut c_void;

/// Its `cudnnConvolutionFwdAlgoPerf_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Found {
    algorithm: i32,
    status: i32,
    milliseconds: f32,
    workspace: usize,
    determinism: i32,
    math: i32,
    reserved: [i32; 3],
}

functions!(Dnn {
    cudnnCreate(*mut Handle) -> i32;
    cudnnCreateTensorDescriptor(*mut Handle) -> i32;
    cudnnCreateFilterDescriptor(*mut Handle) -> i32;
    cudnnCreateConvolutionDescriptor(*mut Handle) -> i32;
    cudnnSetTensor4dDescriptor(Handle, i32, i32, i32, i32, i32, i32) -> i32;
    cudnnSetFilter4dDescriptor(Handle, i32, i32, i32, i32, i32, i32) -> i32;
    cudnnSetConvolution2dDescriptor(Handle, i32, i32, i32, i32, i32, i32, i32, i32) -> i32;
    cudnnSetConvolutionGroupCount(Handle, i32) -> i32;
    cudnnSetConvolutionMathType(Handle, i32) -> i32;
    cudnnFindConvolutionForwardAlgorithm(Handle, Handle, Handle, Handle, Handle, i32, *mut i32, *mut Found) -> i32;
    cudnnConvolutionForward(
        Handle, *const u8, Handle, Address, Handle, Address, Handle, i32, Address, usize, *const u8, Handle, Address
    ) -> i32;
});

/// `CUDNN_TENSOR_NCHW` and `CUDNN_CROSS_CORRELATION`.
const NCHW: i32 = 0;
const UNFLIPPED: i32 = 1;

/// `CUDNN_TENSOR_OP_MATH` and `CUDNN_FMA_MATH`.
const MATRIX_UNITS: i32 = 1;
const NO_MATRIX_UNITS: i32 = 3;

/// Its search times the GPU alone, so the runner-up races too.
const FINALISTS: usize = 2;

/// The library, on one GPU. Its handle and its descriptors last as long as the process, and describe one problem at a
/// time.
pub struct CuDnn {
    cuda: Cuda,
    dnn: Dnn,
    handle: Handle,
    /// Of x, w, y and the convolution.
    descriptors: [Handle; 4],
}

impl CuDnn {
    /// Loads it on a device's card.
    pub fn load(device: &Device) -> Result<Self> {
        let cuda = Cuda::open(device, "cuDNN")?;
        let files = ["libcudnn.so.9", "libcudnn.so.8", "cudnn64_9.dll", "cudnn64_8.dll"];
        let dnn = Dnn::load(Library::open(&files, "Install cuDNN, or add its folder to LD_LIBRARY_PATH")?)?;
        let [mut handle, mut x, mut w, mut y, mut convolution] = [ptr::null_mut(); 5];
        // SAFETY: every pointer is to a live local of the type that the function writes.
        unsafe {
            check("cudnnCreate", (dnn.cudnnCreate)(&mut handle))?;
            check("cudnnCreateTensorDescriptor", (dnn.cudnnCreateTensorDescriptor)(&mut x))?;
            check("cudnnCreateFilterDescriptor", (dnn.cudnnCreateFilterDescriptor)(&mut w))?;
            check("cudnnCreateTensorDescriptor", (dnn.cudnnCreateTensorDescriptor)(&mut y))?;
            check("cudnnCreateConvolutionDescriptor", (dnn.cudnnCreateConvolutionDescriptor)(&mut convolution))?;
        }
        Ok(Self { cuda, dnn, handle, descriptors: [x, w, y, convolution] })
    }

    fn describe(&self, geometry: &Geometry, dtype: Dtype) -> Result<()> {
        let (Self { dnn, descriptors: [x, w, y, convolution], .. }, data) = (self, data_type(dtype));
        let [top, left, ..] = geometry.padding.map(|zeros| zeros as i32);
        let [[down, across], [tall, wide]] =
            [geometry.stride, geometry.dilation].map(|pair| pair.map(|step| step as i32));
        let (tensor, filter) = (dnn.cudnnSetTensor4dDescriptor, dnn.cudnnSetFilter4dDescriptor);
        // SAFETY: the descriptors are live, and all else is a number.
        unsafe {
            for (descriptor, shape) in [(x, geometry.x_shape()), (y, geometry.y_shape())] {
                let [n, c, h, w] = shape.map(|length| length as i32);
                check("cudnnSetTensor4dDescriptor", tensor(*descriptor, NCHW, data, n, c, h, w))?;
            }
            let [k, c, r, s] = geometry.w_shape().map(|length| length as i32);
            check("cudnnSetFilter4dDescriptor", filter(*w, data, NCHW, k, c, r, s))?;
            let (set, sums) = (dnn.cudnnSetConvolution2dDescriptor, data_type(dtype.accumulator()));
            check(
                "cudnnSetConvolution2dDescriptor",
                set(*convolution, top, left, down, across, tall, wide, UNFLIPPED, sums),
            )?;
            let groups = geometry.groups as i32;
            check("cudnnSetConvolutionGroupCount", (dnn.cudnnSetConvolutionGroupCount)(*convolution, groups))
        }
    }

    fn set_math(&self, math: i32) -> Result<()> {
        // SAFETY: the descriptor is live.
        check("cudnnSetConvolutionMathType", unsafe {
            (self.dnn.cudnnSetConvolutionMathType)(self.descriptors[3], math)
        })
    }

    /// The algorithms that work for the problem that is described, from the fastest.
    fn search(&self, math: i32) -> Result<impl Iterator<Item = Found> + use<>> {
        const ROOM: usize = 16;
        self.set_math(math)?;
        let ([x, w, y, convolution], find) = (self.descriptors, self.dnn.cudnnFindConvolutionForwardAlgorithm);
        let (mut found, mut count) = ([Found::default(); ROOM], 0);
        // SAFETY: the handles are live, and the array has the room that is stated.
        let status = unsafe { find(self.handle, x, w, convolution, y, ROOM as i32, &mut count, found.as_mut_ptr()) };
        check("cudnnFindConvolutionForwardAlgorithm", status)?;
        let strict = move |one: Found| if math == NO_MATRIX_UNITS { Found { math, ..one } } else { one };
        Ok(found.into_iter().take(count as usize).filter(|one| one.status == 0).map(strict))
    }
}

/// The geometry of a problem that it takes.
fn plain_geometry(op: &Op) -> Result<&Geometry> {
    let cause = match op {
        Op::Conv(conv) if conv.epilogue().is_empty() => match conv.geometry().padding {
            [top, left, bottom, right] if (top, left) == (bottom, right) => return Ok(conv.geometry()),
            _ => "it pads both ends of an axis alike",
        },
        _ => "it runs only convolutions with no finish",
    };
    Err(Error::Environment(cause.to_owned()))
}

/// Its `cudnnDataType_t`.
fn data_type(dtype: Dtype) -> i32 {
    match dtype {
        Dtype::F64 => 1,
        Dtype::F16 => 2,
        Dtype::Bf16 => 9,
        _ => 0,
    }
}

impl Peer for CuDnn {
    fn name(&self) -> &'static str {
        "cudnn"
    }

    fn check_takes(&self, op: &Op) -> Result<()> {
        plain_geometry(op).map(drop)
    }

    fn sides(&self, layer: &Layer) -> Result<Vec<Box<dyn Side + '_>>> {
        let (dtype, is_tf32) = (layer.op.dtype(), layer.op.precision() == Precision::Tf32);
        self.describe(plain_geometry(&layer.op)?, dtype)?;
        let scalars = if dtype.is_double() { [1_f64, 0.0].map(Scalar::new) } else { [1_f32, 0.0].map(Scalar::new) };
        let side = |found: Found| -> Result<Box<dyn Side + '_>> {
            let buffers =
                (0..layer.operands.len()).map(|operand| self.cuda.allocate(layer.len(operand) * dtype.size()));
            let (buffers, workspace) = (buffers.collect::<Result<_>>()?, self.cuda.allocate(found.workspace)?);
            Ok(Box::new(DnnSide { library: self, layer: layer.clone(), found, scalars, buffers, workspace }))
        };
        let math = if dtype == Dtype::F32 && !is_tf32 { NO_MATRIX_UNITS } else { MATRIX_UNITS };
        self.search(math)?.take(FINALISTS).map(side).collect()
    }

    /// Its transforms, Winograd's and Fourier's, spread errors over an image, and those for large filters lose several
    /// digits. For small ones, this still refuses tf32 in the place of `f32`.
    fn looseness(&self, op: &Op) -> f64 {
        let roundoff = if op.precision() == Precision::Tf32 { Dtype::F16 } else { op.dtype() }.unit_roundoff();
        let is_small = matches!(op, Op::Conv(conv) if conv.geometry().areas()[0] <= 9);
        (64.0 * roundoff).max(if is_small { 1e-4 } else { 3e-2 })
    }
}

struct DnnSide<'a> {
    library: &'a CuDnn,
    layer: Layer,
    found: Found,
    scalars: [Scalar; 2],
    buffers: Vec<Buffer<'a>>,
    workspace: Buffer<'a>,
}

impl Side for DnnSide<'_> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[operand].write(bytes)
    }

    fn activate(&mut self) -> Result<()> {
        self.library.set_math(self.found.math)
    }

    fn call(&mut self, set: usize) -> Result<()> {
        let CuDnn { dnn, handle, descriptors: [of_x, of_w, of_y, convolution], .. } = self.library;
        let (size, Found { algorithm, workspace, .. }) = (self.layer.op.dtype().size(), self.found);
        let [x, w, y] = [0, 1, self.buffers.len() - 1].map(|i| self.buffers[i].at(self.layer.offset(i, set) * size));
        let [one, zero] = self.scalars.each_ref().map(|scalar| scalar.bytes().as_ptr());
        #[rustfmt::skip]
        // SAFETY: the descriptors are of this problem, whose buffers and workspace these are, and the scalars have the
        // type of the sums.
        let status = unsafe {
            (dnn.cudnnConvolutionForward)(*handle, one, *of_x, x, *of_w, w, *convolution, algorithm,
                                          self.workspace.at(0), workspace, zero, *of_y, y)
        };
        check("cudnnConvolutionForward", status)
    }

    fn wait(&mut self) -> Result<()> {
        self.library.cuda.wait()
    }

    fn read(&mut self, y: &mut [u8]) -> Result<()> {
        self.buffers[self.buffers.len() - 1].read(y)
    }
}
