//! The engine. Whatever may take time runs without the GIL.

use std::path::PathBuf;
use std::time::Duration;

use gemm_tune::bindings::{Decision, HostCall, View, empty, lazy_engine, multiply, nearest, reloaded};
use gemm_tune::ndarray::{Axis, IxDyn};
use gemm_tune::{Backend, Choice, Complex64, EngineBuilder, OptimizedKernelEngine};
use pyo3::prelude::*;

use crate::error::raise;
use crate::operand::{Tensor, input, output, view, with_type};
use crate::options::Epilogue;
use crate::{Device, describe};

pub type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "gemm_tune._native")]
pub struct Engine {
    pub engine: OptimizedKernelEngine,
    settings: EngineBuilder,
}

/// The package's `Settings`.
type Settings =
    (Option<usize>, Option<PathBuf>, Option<PathBuf>, Option<String>, Option<String>, Option<Duration>, bool);

fn builder(settings: Settings) -> gemm_tune::Result<EngineBuilder> {
    let (device, database, cache, precision, pin, tune_on_first_use, note_wanted) = settings;
    let builder = OptimizedKernelEngine::builder().note_wanted(note_wanted);
    let builder = device.into_iter().fold(builder, EngineBuilder::device);
    let builder = database.into_iter().fold(builder, EngineBuilder::database);
    let builder = cache.into_iter().fold(builder, EngineBuilder::cache);
    let builder = pin.into_iter().fold(builder, EngineBuilder::pin);
    let builder = tune_on_first_use.into_iter().fold(builder, EngineBuilder::tune_on_first_use);
    precision.iter().try_fold(builder, |builder, text| Ok(builder.precision(text.parse()?)))
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, settings: Settings, is_lazy: bool) -> PyResult<Self> {
        let settings = builder(settings).map_err(raise)?;
        let engine = if is_lazy { lazy_engine(settings.clone()) } else { py.detach(|| settings.clone().build()) };
        Ok(Self { engine: engine.map_err(raise)?, settings })
    }

    fn reloaded(&self, py: Python<'_>) -> PyResult<Self> {
        let engine = py.detach(|| reloaded(&self.engine, self.settings.clone())).map_err(raise)?;
        Ok(Self { engine, settings: self.settings.clone() })
    }

    fn gemm(
        &self,
        dtype: &str,
        factors: [Complex64; 2],
        a: &Object<'_>,
        b: &Object<'_>,
        c: &Object<'_>,
        epilogue: Option<Epilogue>,
    ) -> PyResult<()> {
        with_type!(dtype, T in numbers => {
            let (py, a, b, mut c) = (a.py(), input::<T>(a)?, input::<T>(b)?, output::<T>(c)?);
            let (a, b, c, options) = (&*a, &*b, &mut *c, epilogue.unwrap_or_default().of_gemm::<T>()?);
            py.detach(|| multiply(&self.engine, factors, a, b, c, &options)).map_err(raise)
        })
    }

    fn leaves_to_numpy(&self, dtype: &str, factors: [Complex64; 2], a: &Object<'_>, b: &Object<'_>) -> PyResult<bool> {
        with_type!(dtype, T in numbers => {
            let (py, inputs, factors) = (a.py(), [view::<T>(a)?, view::<T>(b)?], factors.map(nearest::<T>));
            let decide = || {
                let call = HostCall::gemm(&self.engine, factors, inputs, [false; 2], false)?;
                let stays = |it: &Decision| it.backend() == Backend::Host && !matches!(it, Decision::Empty);
                Ok(call.decision(1.0).filter(stays).inspect(|reason| call.report_host("NumPy", reason)).is_some())
            };
            py.detach(decide).map_err(raise)
        })
    }

    fn explain(&self, dtype: &str, a: &Object<'_>, b: &Object<'_>) -> PyResult<[String; 5]> {
        let choice = with_type!(dtype, T in numbers => {
            let (py, a, b) = (a.py(), input::<T>(a)?, input::<T>(b)?);
            let (a, b) = (&*a, &*b);
            py.detach(|| self.engine.explain(a, b)).map_err(raise)
        })?;
        Ok(fields(&choice))
    }

    fn upload(&self, dtype: &str, array: &Object<'_>) -> PyResult<Tensor> {
        with_type!(dtype, T in values => {
            let view = view::<T>(array)?;
            array.py().detach(|| self.engine.upload(&view)).map(Tensor::new).map_err(raise)
        })
    }

    fn keep_split(&self, batch_of_one: &Object<'_>) -> PyResult<Tensor> {
        let b = view::<f32>(batch_of_one)?.index_axis_move(Axis(0), 0);
        batch_of_one.py().detach(|| self.engine.keep_split(&b)).map(Tensor::kept_split).map_err(raise)
    }

    fn zeros(&self, py: Python<'_>, dtype: &str, shape: Vec<usize>) -> PyResult<Tensor> {
        with_type!(dtype, T in values => py.detach(|| self.engine.zeros::<T, _>(shape)).map(Tensor::new).map_err(raise))
    }

    fn empty(&self, py: Python<'_>, dtype: &str, shape: Vec<usize>) -> PyResult<Tensor> {
        with_type!(dtype, T in values => py.detach(|| empty::<T>(&self.engine, &shape)).map(Tensor::new).map_err(raise))
    }

    /// Here and in the next three methods, an integer is the address of a live OpenCL object of pyopencl's.
    fn on_queue(&self, py: Python<'_>, queue: usize) -> PyResult<Self> {
        // SAFETY: the package holds the queue during the call.
        let engine = py.detach(|| unsafe { self.settings.clone().build_on_raw(queue as _) }).map_err(raise)?;
        Ok(Self { engine, settings: self.settings.clone() })
    }

    fn wrap(&self, dtype: &str, buffer: usize, view: (usize, Vec<usize>, Vec<isize>)) -> PyResult<Tensor> {
        let view = View { offset: view.0, shape: view.1.into(), strides: view.2.into() };
        with_type!(dtype, T in values => {
            // SAFETY: the package holds the buffer during the call.
            let tensor = unsafe { self.engine.wrap_raw::<T, IxDyn>(buffer as _, view) };
            tensor.map(Tensor::new).map_err(raise)
        })
    }

    fn wait_for(&self, events: Vec<usize>) -> PyResult<()> {
        // SAFETY: the package holds the events during the call.
        unsafe { self.engine.wait_for_raw(&Vec::from_iter(events.into_iter().map(|event| event as _))) }.map_err(raise)
    }

    fn event(&self) -> PyResult<usize> {
        self.engine.raw_event().map(|event| event as usize).map_err(raise)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.engine.finish()).map_err(raise)
    }

    fn device(&self) -> Option<Device> {
        self.engine.device().map(describe)
    }
}

/// The fields of the package's `Choice`.
pub fn fields(choice: &Choice) -> [String; 5] {
    let (backend, source) = (choice.backend().to_string(), choice.source().to_string());
    [choice.problem(), backend, choice.config(), source, choice.reason().to_owned()]
}

#[pyfunction]
pub fn flush_wanted(py: Python<'_>) {
    py.detach(gemm_tune::bindings::flush_wanted);
}
