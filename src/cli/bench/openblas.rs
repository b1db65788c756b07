//! OpenBLAS, on host memory and all cores.

use std::ffi::{CStr, c_char};

use super::blas::{BlasGemm, CBLAS_ROW_MAJOR, Transpose, blas_letter};
use super::{BufferLayout, Peer, Variant};
use crate::cli::library::{Library, functions};
use crate::error::Result;
use crate::ops::Op;
use crate::types::Element;
use crate::types::element::for_dtype;

functions!(Api {
    openblas_set_num_threads(i32);
    openblas_get_corename() -> *const c_char;
});

/// `S` is how alpha and beta are passed: by value if they are real, and by address if they are complex.
type Gemm<T, S> = unsafe extern "C" fn(i32, i32, i32, i32, i32, i32, S, *const T, i32, *const T, i32, S, *mut T, i32);

pub struct OpenBlas(Api, Library);

impl OpenBlas {
    /// Loads OpenBLAS with the kernels that fit this CPU. A release that does not know the CPU would choose slow ones.
    ///
    /// # Safety
    /// It sets an environment variable, so the process must have no other thread.
    pub unsafe fn load() -> Result<Self> {
        if let Some(core) = fitting_core() {
            // SAFETY: the caller promises that no other thread reads the environment.
            unsafe { std::env::set_var("OPENBLAS_CORETYPE", core) };
        }
        let files = ["libopenblas.so.0", "libopenblas.dylib", "libopenblas.dll"];
        let library = Library::open(&files, "Install OpenBLAS (Debian: libopenblas0-pthread)")?;
        let api = Api::load(library)?;
        // SAFETY: any thread count is valid.
        unsafe { (api.openblas_set_num_threads)(std::thread::available_parallelism().map_or(1, usize::from) as i32) };
        Ok(Self(api, library))
    }

    /// The name of the kernels in use.
    pub fn core(&self) -> String {
        // SAFETY: it returns a static C string.
        unsafe { CStr::from_ptr((self.0.openblas_get_corename)()) }.to_string_lossy().into_owned()
    }
}

fn fitting_core() -> Option<&'static str> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vl") {
        return Some("SkylakeX");
    } else if is_x86_feature_detected!("avx2") {
        // Only AMD has SSE4a.
        return Some(if is_x86_feature_detected!("sse4a") { "Zen" } else { "Haswell" });
    }
    None
}

impl Peer for OpenBlas {
    fn name(&self) -> &'static str {
        "openblas"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        BlasGemm::new(op).and(blas_letter(op.dtype())).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        Ok(vec![for_dtype!(layout.op.dtype(), variant(self.1, layout))?])
    }
}

fn variant<T: Element>(library: Library, layout: &BufferLayout) -> Result<Box<dyn Variant>> {
    if T::DTYPE.is_complex() {
        HostVariant::<T, *const T>::boxed(library, layout, |scalar| scalar)
    } else {
        HostVariant::<T, T>::boxed(library, layout, |scalar| *scalar)
    }
}

struct HostVariant<T, S> {
    gemm: Gemm<T, S>,
    pass: fn(&T) -> S,
    layout: BufferLayout,
    args: BlasGemm,
    buffers: [Vec<T>; 3],
}

impl<T: Element, S: 'static> HostVariant<T, S> {
    fn boxed(library: Library, layout: &BufferLayout, pass: fn(&T) -> S) -> Result<Box<dyn Variant>> {
        let args = BlasGemm::new(&layout.op)?;
        // SAFETY: the type is that in CBLAS's header.
        let gemm = unsafe { library.function(&format!("cblas_{}gemm", blas_letter(T::DTYPE)?))? };
        let buffers = [0, 1, 2].map(|i| vec![T::ZERO; layout.len(i)]);
        Ok(Box::new(Self { gemm, pass, layout: layout.clone(), args, buffers }))
    }
}

impl<T: Element, S> Variant for HostVariant<T, S> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        bytemuck::cast_slice_mut(&mut self.buffers[operand]).copy_from_slice(bytes);
        Ok(())
    }

    /// OpenBLAS has no strided batches, so it gets a call for each batch entry.
    fn call(&mut self, set: usize) -> Result<()> {
        let BlasGemm { sizes, leading, batch, transposes, batch_strides } = self.args;
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(|size| size as i32), leading.map(|size| size as i32));
        let ([trans_a, trans_b], scalars) = (transposes.map(Transpose::cblas), [T::ONE, T::ZERO]);
        let (offsets, steps) = ([0, 1, 2].map(|i| self.layout.offset(i, set)), batch_strides);
        for entry in 0..batch {
            let [a, b, c] = [0, 1, 2].map(|i| self.buffers[i][offsets[i] + entry * steps[i]..].as_mut_ptr());
            let [one, zero] = scalars.each_ref().map(self.pass);
            // SAFETY: each buffer has the length that `BufferLayout` computed from these sizes.
            unsafe { (self.gemm)(CBLAS_ROW_MAJOR, trans_a, trans_b, m, n, k, one, a, lda, b, ldb, zero, c, ldc) };
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        c.copy_from_slice(&bytemuck::cast_slice(&self.buffers[2])[..c.len()]);
        Ok(())
    }
}
