//! OpenBLAS, on host memory and all cores.

use std::ffi::{CStr, c_char};

use super::library::{CBLAS_ROW_MAJOR, Library, cblas_transpose, functions};
use super::{Peer, Product, Side};
use crate::error::Result;

functions!(Api {
    cblas_sgemm(i32, i32, i32, i32, i32, i32, f32, *const f32, i32, *const f32, i32, f32, *mut f32, i32);
    openblas_set_num_threads(i32);
    openblas_get_corename() -> *const c_char;
});

/// The library, set to its best.
pub struct OpenBlas(Api);

impl OpenBlas {
    /// Loads it with the kernels that fit this CPU. A release that does not know the CPU would choose slow ones.
    ///
    /// # Safety
    /// It sets an environment variable, so the process must have no other thread.
    pub unsafe fn load() -> Result<Self> {
        if let Some(core) = fitting_core() {
            // SAFETY: the caller promises that no other thread reads the environment.
            unsafe { std::env::set_var("OPENBLAS_CORETYPE", core) };
        }
        let files = ["libopenblas.so.0", "libopenblas.dylib", "libopenblas.dll"];
        let api = Api::load(Library::open(&files, "Install OpenBLAS (Debian: libopenblas0-pthread)")?)?;
        // SAFETY: it takes any count.
        unsafe { (api.openblas_set_num_threads)(std::thread::available_parallelism().map_or(1, usize::from) as i32) };
        Ok(Self(api))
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

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        Ok(vec![Box::new(HostSide {
            api: &self.0,
            product: *product,
            buffers: product.lens.map(|len| vec![0.0; len]),
        })])
    }
}

struct HostSide<'a> {
    api: &'a Api,
    product: Product,
    buffers: [Vec<f32>; 3],
}

impl Side for HostSide<'_> {
    fn load(&mut self, buffers: &[Vec<f32>; 3]) -> Result<()> {
        self.buffers.iter_mut().zip(buffers).for_each(|(own, given)| own.copy_from_slice(given));
        Ok(())
    }

    fn call(&mut self) -> Result<()> {
        let Product { sizes, transposes, layouts, leading, .. } = self.product;
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(|size| size as i32), leading.map(|size| size as i32));
        let [trans_a, trans_b] = transposes.map(cblas_transpose);
        let [a, b, c] = [0, 1, 2].map(|index| self.buffers[index][layouts[index].offset..].as_mut_ptr());
        // SAFETY: each buffer has the length that `Product` computed from these sizes.
        unsafe { (self.api.cblas_sgemm)(CBLAS_ROW_MAJOR, trans_a, trans_b, m, n, k, 1.0, a, lda, b, ldb, 0.0, c, ldc) };
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, c: &mut [f32]) -> Result<()> {
        c.copy_from_slice(&self.buffers[2]);
        Ok(())
    }
}
