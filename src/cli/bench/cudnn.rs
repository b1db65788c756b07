//! cuDNN's convolution of NCHW tensors, with the algorithms that its own search finds fastest. The 16-bit types
//! accumulate in `f32`, and tf32 is used only for a problem that permits it.

use std::ffi::c_void;
use std::ptr;

use super::{BufferLayout, Peer, Variant};
use crate::cli::cuda::{Address, Buffer, Cuda};
use crate::cli::library::{Library, check, functions};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Geometry, Window, Windows};
use crate::runtime::{Device, Scalar};
use crate::types::{Dtype, Precision};

type Handle = *mut c_void;

/// `cudnnConvolutionFwdAlgoPerf_t`
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct AlgoPerf {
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
    cudnnFindConvolutionForwardAlgorithm(Handle, Handle, Handle, Handle, Handle, i32, *mut i32, *mut AlgoPerf) -> i32;
    cudnnConvolutionForward(
        Handle, *const u8, Handle, Address, Handle, Address, Handle, i32, Address, usize, *const u8, Handle, Address
    ) -> i32;
});

// cuDNN's constants, without the prefix `CUDNN_`.
const TENSOR_NCHW: i32 = 0;
const CROSS_CORRELATION: i32 = 1;
const TENSOR_OP_MATH: i32 = 1;
const FMA_MATH: i32 = 3;

/// cuDNN's search leaves out the host's time, so its second-best algorithm is timed too.
const FINALISTS: usize = 2;

/// cuDNN, on one GPU. The handle and descriptors last as long as the process, and describe one problem at a time.
pub struct CuDnn {
    cuda: Cuda,
    dnn: Dnn,
    handle: Handle,
    /// For x, w, y and the convolution.
    descriptors: [Handle; 4],
}

impl CuDnn {
    /// Loads cuDNN on the GPU that `device` names.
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
        let pair = |size: fn(Window) -> usize| [0, 1].map(|axis| size(geometry.windows[axis]) as i32);
        let ([top, left], [stride_h, stride_w]) = (pair(|it| it.padding[0]), pair(|it| it.stride));
        let [dilate_h, dilate_w] = pair(|it| it.dilation);
        let (tensor, filter) = (dnn.cudnnSetTensor4dDescriptor, dnn.cudnnSetFilter4dDescriptor);
        // SAFETY: the descriptors are live, and all else is a number.
        unsafe {
            for (descriptor, shape) in [(x, geometry.x_shape()), (y, geometry.y_shape())] {
                let [n, c, h, w] = [0, 1, 2, 3].map(|axis| shape[axis] as i32);
                check("cudnnSetTensor4dDescriptor", tensor(*descriptor, TENSOR_NCHW, data, n, c, h, w))?;
            }
            let [k, c, r, s] = [0, 1, 2, 3].map(|axis| geometry.w_shape()[axis] as i32);
            check("cudnnSetFilter4dDescriptor", filter(*w, data, TENSOR_NCHW, k, c, r, s))?;
            let (set, compute) = (dnn.cudnnSetConvolution2dDescriptor, data_type(dtype.accumulator()));
            let code = set(*convolution, top, left, stride_h, stride_w, dilate_h, dilate_w, CROSS_CORRELATION, compute);
            check("cudnnSetConvolution2dDescriptor", code)?;
            let groups = geometry.groups as i32;
            check("cudnnSetConvolutionGroupCount", (dnn.cudnnSetConvolutionGroupCount)(*convolution, groups))
        }
    }

    fn set_math(&self, math: i32) -> Result<()> {
        let (set, [.., convolution]) = (self.dnn.cudnnSetConvolutionMathType, self.descriptors);
        // SAFETY: the descriptor is live.
        check("cudnnSetConvolutionMathType", unsafe { set(convolution, math) })
    }

    /// The algorithms that work for the problem last given to `describe`, fastest first.
    fn search(&self, math: i32) -> Result<impl Iterator<Item = AlgoPerf> + use<>> {
        const MAX: usize = 16;
        self.set_math(math)?;
        let ([x, w, y, convolution], find) = (self.descriptors, self.dnn.cudnnFindConvolutionForwardAlgorithm);
        let (mut found, mut count) = ([AlgoPerf::default(); MAX], 0);
        // SAFETY: the handles are live, and the array has the stated length.
        let status = unsafe { find(self.handle, x, w, convolution, y, MAX as i32, &mut count, found.as_mut_ptr()) };
        check("cudnnFindConvolutionForwardAlgorithm", status)?;
        let strict = move |one: AlgoPerf| if math == FMA_MATH { AlgoPerf { math, ..one } } else { one };
        Ok(found.into_iter().take(count as usize).filter(|one| one.status == 0).map(strict))
    }
}

/// The geometry of a convolution that cuDNN supports.
fn supported_geometry(op: &Op) -> Result<&Geometry> {
    let cause = match op {
        Op::Conv(conv) if conv.epilogue().is_empty() => match conv.geometry() {
            Geometry { channels_last: true, .. } | Geometry { windows: Windows::Volume(_), .. } => {
                "it is timed only in two dimensions and NCHW"
            }
            geometry if geometry.windows.iter().all(|it| it.padding[0] == it.padding[1]) => return Ok(geometry),
            _ => "it needs equal padding at both ends of an axis",
        },
        _ => "it runs only convolutions with no epilogue",
    };
    Err(Error::Environment(cause.to_owned()))
}

/// The value of `cudnnDataType_t`.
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

    fn check_supports(&self, op: &Op) -> Result<()> {
        supported_geometry(op).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let (dtype, is_tf32) = (layout.op.dtype(), layout.op.precision() == Precision::Tf32);
        self.describe(supported_geometry(&layout.op)?, dtype)?;
        let scalars = if dtype.is_double() { [1_f64, 0.0].map(Scalar::new) } else { [1_f32, 0.0].map(Scalar::new) };
        let variant = |found: AlgoPerf| -> Result<Box<dyn Variant + '_>> {
            let buffers = (0..layout.operands.len()).map(|i| self.cuda.allocate(layout.len(i) * dtype.size()));
            let (buffers, workspace) = (buffers.collect::<Result<_>>()?, self.cuda.allocate(found.workspace)?);
            Ok(Box::new(CudnnVariant { library: self, layout: layout.clone(), found, scalars, buffers, workspace }))
        };
        let math = if dtype == Dtype::F32 && !is_tf32 { FMA_MATH } else { TENSOR_OP_MATH };
        self.search(math)?.take(FINALISTS).map(variant).collect()
    }

    /// cuDNN's Winograd and FFT algorithms spread errors over an image, and lose several digits with large filters.
    /// For small filters, the tolerance is still tight enough to detect tf32 in place of `f32`.
    fn extra_tolerance(&self, op: &Op) -> f64 {
        let roundoff = if op.precision() == Precision::Tf32 { Dtype::F16 } else { op.dtype() }.unit_roundoff();
        let is_small = matches!(op, Op::Conv(conv) if conv.geometry().areas()[0] <= 9);
        (64.0 * roundoff).max(if is_small { 1e-4 } else { 3e-2 })
    }
}

struct CudnnVariant<'a> {
    library: &'a CuDnn,
    layout: BufferLayout,
    found: AlgoPerf,
    scalars: [Scalar; 2],
    buffers: Vec<Buffer<'a>>,
    workspace: Buffer<'a>,
}

impl Variant for CudnnVariant<'_> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[operand].write(bytes)
    }

    fn activate(&mut self) -> Result<()> {
        self.library.set_math(self.found.math)
    }

    fn call(&mut self, set: usize) -> Result<()> {
        let CuDnn { dnn, handle, descriptors: [of_x, of_w, of_y, convolution], .. } = self.library;
        let (size, AlgoPerf { algorithm, workspace, .. }) = (self.layout.op.dtype().size(), self.found);
        let [x, w, y] = [0, 1, self.buffers.len() - 1].map(|i| self.buffers[i].at(self.layout.offset(i, set) * size));
        let [one, zero] = self.scalars.each_ref().map(|scalar| scalar.bytes().as_ptr());
        #[rustfmt::skip]
        // SAFETY: the descriptors are of this problem, whose buffers and workspace these are, and the scalars have the
        // type of the accumulators.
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
