//! CLBlast, with its direct and its indirect kernel each forced in turn.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr;

use super::blas::{BlasGemm, CBLAS_ROW_MAJOR, Transpose, blas_letter};
use super::{BufferLayout, Peer, Variant};
use crate::cli::library::{Library, check, functions};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::{Buffer, Context, Device, Queue};
use crate::types::element::for_dtype;
use crate::types::{Dtype, Element};

type Object = *mut c_void;

functions!(Api {
    CLBlastOverrideParameters(Object, *const c_char, i32, usize, *const *const c_char, *const usize) -> i32;
});

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    i32, i32, i32, usize, usize, usize, T, Object, usize, usize, Object, usize, usize, T, Object, usize, usize,
    *mut Object, *mut Object,
) -> i32;

#[rustfmt::skip]
type BatchedGemm<T> = unsafe extern "C" fn(
    i32, i32, i32, usize, usize, usize, T, Object, usize, usize, usize, Object, usize, usize, usize, T, Object, usize,
    usize, usize, usize, *mut Object, *mut Object,
) -> i32;

/// Values of `XGEMM_MIN_INDIRECT_SIZE`, whose cube CLBlast compares with m·n·k, that force each kernel.
const ALWAYS_INDIRECT: usize = 1;
const ALWAYS_DIRECT: usize = 1 << 20;

/// Maps a kernel's name, and then a parameter's name, to the parameter's value.
pub type Parameters = BTreeMap<String, BTreeMap<String, usize>>;

/// CLBlast, with a queue of its own on one device.
pub struct ClBlast {
    library: Library,
    api: Api,
    queue: Queue,
    context: Context,
}

impl ClBlast {
    /// Loads CLBlast with the parameters that it ships with.
    pub fn load(device: &'static Device) -> Result<Self> {
        let files = ["libclblast.so.1", "libclblast.dylib", "clblast.dll"];
        let library = Library::open(&files, "Install CLBlast (Debian: libclblast1)")?;
        let context = Context::new(device, None)?;
        Ok(Self { library, api: Api::load(library)?, queue: Queue::new(&context)?, context })
    }

    /// Reads a JSON object such as `{"Xgemm": {"MWG": 128, ...}}`. String members are comments, and are ignored.
    pub fn read_parameters(path: &Path) -> Result<Parameters> {
        let read = || -> Result<Parameters, Box<dyn std::error::Error>> {
            let mut members: serde_json::Map<String, serde_json::Value> =
                serde_json::from_slice(&std::fs::read(path)?)?;
            members.retain(|_, member| !member.is_string());
            Ok(serde_json::from_value(members.into())?)
        };
        read().map_err(|cause| Error::invalid("CLBlast parameter file", &path.to_string_lossy(), cause.to_string()))
    }

    /// Replaces the parameters for a type. CLBlast offers no way back to those that it ships with.
    pub fn set_parameters(&self, dtype: Dtype, parameters: &Parameters) -> Result<()> {
        // CLBlast's `Precision` is 32 or 64 for a real type, and 3232 or 6464 for a complex one.
        let precision = if dtype.is_double() { 64 } else { 32 } * if dtype.is_complex() { 101 } else { 1 };
        let c_text =
            |text: &String| CString::new(&**text).map_err(|e| Error::invalid("CLBlast name", text, e.to_string()));
        for (kernel, settings) in parameters {
            let (kernel, names) = (c_text(kernel)?, settings.keys().map(c_text).collect::<Result<Vec<_>>>()?);
            let names: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
            let values: Vec<usize> = settings.values().copied().collect();
            let (set, device) = (self.api.CLBlastOverrideParameters, self.context.device().raw());
            // SAFETY: both arrays have the given length, and they and the strings outlive the call.
            let code = unsafe { set(device, kernel.as_ptr(), precision, names.len(), names.as_ptr(), values.as_ptr()) };
            check("CLBlastOverrideParameters", code)?;
        }
        Ok(())
    }
}

impl Peer for ClBlast {
    fn name(&self) -> &'static str {
        "clblast"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        BlasGemm::new(op).and(blas_letter(op.dtype())).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let kernels = [ALWAYS_DIRECT, ALWAYS_INDIRECT].into_iter();
        kernels.map(|threshold| for_dtype!(layout.op.dtype(), variant(self, layout, threshold))).collect()
    }
}

fn variant<'a, T: Element>(
    clblast: &'a ClBlast,
    layout: &BufferLayout,
    threshold: usize,
) -> Result<Box<dyn Variant + 'a>> {
    let (args, letter) = (BlasGemm::new(&layout.op)?, blas_letter(T::DTYPE)?.to_ascii_uppercase());
    let (name, batched) = (format!("CLBlast{letter}gemm"), format!("CLBlast{letter}gemmStridedBatched"));
    // SAFETY: these are the types of CLBlast's header, whose complex numbers are laid out and passed as ours are.
    let functions = unsafe { (clblast.library.function(&name)?, clblast.library.function(&batched)?) };
    let [a, b, c] = [0, 1, 2].map(|i| clblast.context.allocate(layout.len(i) * size_of::<T>()));
    Ok(Box::new(ClVariant::<T> { clblast, functions, layout: layout.clone(), args, threshold, buffers: [a?, b?, c?] }))
}

struct ClVariant<'a, T> {
    clblast: &'a ClBlast,
    functions: (Gemm<T>, BatchedGemm<T>),
    layout: BufferLayout,
    args: BlasGemm,
    threshold: usize,
    buffers: [Buffer; 3],
}

impl<T: Element> Variant for ClVariant<'_, T> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.clblast.queue.write(&self.buffers[operand], 0, bytes)
    }

    fn activate(&mut self) -> Result<()> {
        let threshold = [("XGEMM_MIN_INDIRECT_SIZE".to_owned(), self.threshold)];
        self.clblast.set_parameters(T::DTYPE, &[("GemmRoutine".to_owned(), threshold.into())].into())
    }

    fn call(&mut self, set: usize) -> Result<()> {
        let BlasGemm { sizes: [m, n, k], leading: [lda, ldb, ldc], batch, transposes, batch_strides } = self.args;
        let [trans_a, trans_b] = transposes.map(Transpose::cblas);
        let [a, b, c] = self.buffers.each_ref().map(Buffer::raw);
        let [at_a, at_b, at_c] = [0, 1, 2].map(|i| self.layout.offset(i, set));
        let [step_a, step_b, step_c] = batch_strides;
        let ((single, batched), mut queue) = (self.functions, self.clblast.queue.raw());
        #[rustfmt::skip]
        // SAFETY: the buffers and the queue are alive and of one context. CLBlast checks the buffers' sizes.
        let status = unsafe {
            match batch {
                1 => single(CBLAS_ROW_MAJOR, trans_a, trans_b, m, n, k, T::ONE, a, at_a, lda, b, at_b, ldb, T::ZERO,
                            c, at_c, ldc, &mut queue, ptr::null_mut()),
                _ => batched(CBLAS_ROW_MAJOR, trans_a, trans_b, m, n, k, T::ONE, a, at_a, lda, step_a,
                             b, at_b, ldb, step_b, T::ZERO, c, at_c, ldc, step_c, batch, &mut queue, ptr::null_mut()),
            }
        };
        check("CLBlast's GEMM", status)
    }

    fn wait(&mut self) -> Result<()> {
        self.clblast.queue.finish()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        self.clblast.queue.read(&self.buffers[2], 0, c)
    }
}
