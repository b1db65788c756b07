//! CLBlast, with its direct and its indirect kernel each forced in turn.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr;

use super::library::{CBLAS_ROW_MAJOR, Library, cblas_transpose, check, functions};
use super::{Peer, Product, Side};
use crate::backend::{Buffer, Context, Device, Queue};
use crate::error::{Error, Result};

type Object = *mut c_void;

functions!(Api {
    CLBlastSgemm(
        i32, i32, i32, usize, usize, usize, f32, Object, usize, usize, Object, usize, usize, f32, Object, usize, usize,
        *mut Object, *mut Object
    ) -> i32;
    CLBlastOverrideParameters(Object, *const c_char, i32, usize, *const *const c_char, *const usize) -> i32;
});

/// CLBlast's name for `f32`.
const SINGLE: i32 = 32;

/// Values of `XGEMM_MIN_INDIRECT_SIZE`, whose cube CLBlast compares with m·n·k, that force each kernel.
const ALWAYS_INDIRECT: usize = 1;
const ALWAYS_DIRECT: usize = 1 << 20;

/// Parameters by name, for kernels by name.
pub type Parameters = BTreeMap<String, BTreeMap<String, usize>>;

/// The library, with a context of its own on one device.
pub struct ClBlast {
    api: Api,
    queue: Queue,
    context: Context,
}

impl ClBlast {
    /// Loads it with the parameters that it ships with.
    pub fn load(device: &'static Device) -> Result<Self> {
        let files = ["libclblast.so.1", "libclblast.dylib", "clblast.dll"];
        let api = Api::load(Library::open(&files, "Install CLBlast (Debian: libclblast1)")?)?;
        let context = Context::new(device, None)?;
        Ok(Self { api, queue: Queue::new(&context)?, context })
    }

    /// Reads a JSON object such as `{"Xgemm": {"MWG": 128, ...}}`. Members that are text are notes, and are ignored.
    pub fn read_parameters(path: &Path) -> Result<Parameters> {
        let read = || -> Result<Parameters, Box<dyn std::error::Error>> {
            let mut members: serde_json::Map<String, serde_json::Value> =
                serde_json::from_slice(&std::fs::read(path)?)?;
            members.retain(|_, member| !member.is_string());
            Ok(serde_json::from_value(members.into())?)
        };
        read().map_err(|cause| Error::invalid("CLBlast parameter file", &path.to_string_lossy(), cause.to_string()))
    }

    /// Replaces parameters. CLBlast offers no way back to those that it ships with.
    pub fn set_parameters(&self, parameters: &Parameters) -> Result<()> {
        let c_text =
            |text: &String| CString::new(&**text).map_err(|e| Error::invalid("CLBlast name", text, e.to_string()));
        for (kernel, settings) in parameters {
            let (kernel, names) = (c_text(kernel)?, settings.keys().map(c_text).collect::<Result<Vec<_>>>()?);
            let names: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
            let (device, values) = (self.context.device().raw(), Vec::from_iter(settings.values().copied()));
            // SAFETY: both arrays have the given length, and they and the strings outlive the call.
            let status = unsafe {
                (self.api.CLBlastOverrideParameters)(
                    device,
                    kernel.as_ptr(),
                    SINGLE,
                    names.len(),
                    names.as_ptr(),
                    values.as_ptr(),
                )
            };
            check("CLBlastOverrideParameters", status)?;
        }
        Ok(())
    }
}

impl Peer for ClBlast {
    fn name(&self) -> &'static str {
        "clblast"
    }

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        let side = |threshold: usize| -> Result<Box<dyn Side + '_>> {
            let [a, b, c] = product.lens.map(|len| self.context.allocate(len * size_of::<f32>()));
            Ok(Box::new(ClSide { library: self, product: *product, threshold, buffers: [a?, b?, c?] }))
        };
        [ALWAYS_DIRECT, ALWAYS_INDIRECT].into_iter().map(side).collect()
    }
}

struct ClSide<'a> {
    library: &'a ClBlast,
    product: Product,
    threshold: usize,
    buffers: [Buffer; 3],
}

impl Side for ClSide<'_> {
    fn load(&mut self, buffers: &[Vec<f32>; 3]) -> Result<()> {
        self.buffers.iter().zip(buffers).try_for_each(|(own, given)| self.library.queue.write(own, 0, given))
    }

    fn activate(&mut self) -> Result<()> {
        let threshold = [("XGEMM_MIN_INDIRECT_SIZE".to_owned(), self.threshold)];
        self.library.set_parameters(&[("GemmRoutine".to_owned(), threshold.into())].into())
    }

    fn call(&mut self) -> Result<()> {
        let Product { sizes: [m, n, k], transposes, layouts, leading: [lda, ldb, ldc], .. } = self.product;
        let [trans_a, trans_b] = transposes.map(cblas_transpose);
        let ([a, b, c], [at_a, at_b, at_c]) =
            (self.buffers.each_ref().map(Buffer::raw), layouts.map(|layout| layout.offset));
        let (sgemm, mut queue) = (self.library.api.CLBlastSgemm, self.library.queue.raw());
        #[rustfmt::skip]
        // SAFETY: the buffers and the queue are alive and of one context. CLBlast checks the buffers' sizes.
        let status = unsafe {
            sgemm(CBLAS_ROW_MAJOR, trans_a, trans_b, m, n, k, 1.0, a, at_a, lda, b, at_b, ldb, 0.0, c, at_c, ldc,
                  &mut queue, ptr::null_mut())
        };
        check("CLBlastSgemm", status)
    }

    fn wait(&mut self) -> Result<()> {
        self.library.queue.finish()
    }

    fn read(&mut self, c: &mut [f32]) -> Result<()> {
        self.library.queue.read(&self.buffers[2], 0, c)
    }
}
