//! The languages that a kernel can be exported in, and the devices that each is planned for.

use std::fmt;
use std::str::FromStr;

use super::wgsl;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::store::db::SweptDevice;
use crate::types::device::WEBGPU;
use crate::types::{Config, Description, DeviceKind, Dtype, Plan};

/// A language, with the API that launches its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// OpenCL C 1.1.
    OpenCl,
    /// CUDA C++, for nvcc, NVRTC or clang.
    Cuda,
    /// HIP, for AMD's GPUs.
    Hip,
    /// WebGPU's shading language.
    Wgsl,
}

impl Target {
    const ALL: [Self; 4] = [Self::OpenCl, Self::Cuda, Self::Hip, Self::Wgsl];

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::OpenCl => "cl",
            Self::Cuda => "cu",
            Self::Hip => "hip",
            Self::Wgsl => "wgsl",
        }
    }

    /// Whether a device can run this target and has the `architecture`, if one is named. Its winners are then exported.
    pub(crate) fn suits(self, device: &Description, architecture: Option<&str>) -> bool {
        let can_run = match self {
            Self::OpenCl => true,
            Self::Cuda => device.compute_capability().is_some(),
            Self::Hip => device.kind == DeviceKind::Gpu && device.is_amd(),
            Self::Wgsl => device.kind == DeviceKind::Gpu,
        };
        can_run && architecture.is_none_or(|name| name == device.architecture)
    }

    /// The device to plan for: the `tuned` one if it suits, else a typical one of `architecture`, else a minimal one.
    pub(crate) fn device(self, architecture: Option<&str>, tuned: Option<&Description>) -> Result<Description> {
        let tuned = tuned.filter(|device| self.suits(device, architecture));
        let refuse = |cause: &str| Err(Error::invalid("architecture", architecture.unwrap_or_default(), cause));
        match (self, tuned, architecture.map(typical)) {
            (Self::Wgsl, _, Some(_)) => refuse("WGSL is written for the limits that every WebGPU device has"),
            (Self::Wgsl, ..) => {
                let reported_units = tuned.map_or(any_gpu().reported_units, Description::compute_units);
                let platform = WEBGPU.to_owned();
                Ok(Description { platform, local_memory: 16 << 10, reported_units, ..any_gpu() }.identified())
            }
            (_, Some(device), _) => Ok(device.clone()),
            (_, _, Some(Some(device))) if self.suits(&device, architecture) => Ok(device),
            (Self::OpenCl, _, Some(_)) => refuse("it must be like sm_90, gfx803, dg2, mali-g78 or x86_64-256"),
            (Self::Cuda, _, Some(_)) => refuse("for CUDA it must be like sm_90, from sm_50 on and with no suffix"),
            (Self::Hip, _, Some(_)) => refuse("for HIP it must be like gfx90a"),
            (Self::Cuda, ..) => self.device(Some("sm_75"), None),
            (Self::OpenCl | Self::Hip, ..) => Ok(any_gpu()),
        }
    }

    /// Refuses the types and conversions that this target cannot export.
    pub(super) fn check_dtypes(self, op: &Op) -> Result<()> {
        if matches!(op, Op::Map(_)) && op.dtypes()[0] != op.dtypes()[1] {
            return Err(Error::invalid("shape", &op.to_string(), "a conversion of types cannot be exported"));
        }
        if matches!(op, Op::Map(map) if !map.is_copy()) && op.dtype().is_integer() && self != Self::OpenCl {
            return Err(Error::invalid("shape", &op.to_string(), "a map of integers can be exported only as OpenCL"));
        }
        if matches!(op, Op::Rows(_) | Op::Attention(_) | Op::Sort(_)) && self != Self::OpenCl {
            return Err(Error::invalid(
                "shape",
                &op.to_string(),
                "row operations, attention and sorts can be exported only as OpenCL",
            ));
        }
        let lacks =
            |dtype: &Dtype| self == Self::Wgsl && !matches!(dtype, Dtype::F32 | Dtype::F16 | Dtype::I32 | Dtype::U32);
        match op.dtypes().into_iter().chain([op.b_dtype()]).find(lacks) {
            Some(dtype) => Err(Error::invalid("type", &dtype.to_string(), "WGSL has only f32, f16, i32 and u32")),
            None => Ok(()),
        }
    }

    /// Why this target cannot express a config's plan, if it cannot.
    pub(super) fn unsupported_reason(self, config: &Config, plan: &Plan) -> Option<String> {
        let family = config.family().name;
        match self {
            Self::OpenCl if plan.source.programs().any(|program| program.retargeted) => {
                Some(format!("OpenCL's compiler rejects {family} unless its output is edited. CUDA takes it"))
            }
            Self::Cuda | Self::Hip if plan.source.users_code.is_some() => {
                Some(format!("{family} is a user's kernel, which can be exported only as OpenCL"))
            }
            Self::Wgsl if !wgsl::FAMILIES.contains(&family) => Some(format!("WGSL has no {family} family")),
            _ => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OpenCl => "opencl",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Wgsl => "wgsl",
        })
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|target| target.to_string().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::invalid("target", text, "it must be opencl, cuda, hip or wgsl"))
    }
}

/// A device with the limits that every OpenCL GPU meets, to plan for where the real one is absent.
fn any_gpu() -> Description {
    Description {
        platform: String::new(),
        vendor: String::new(),
        name: "any GPU".to_owned(),
        reported_units: 32,
        kind: DeviceKind::Gpu,
        driver: String::new(),
        max_group_size: 256,
        local_memory: 32 << 10,
        memory: 64 << 30,
        max_buffer: 16 << 30,
        vector_width: 4,
        architecture: String::new(),
        has_double: true,
        cache: 0,
        subgroup_version: None,
        may_have_watchdog: false,
        shares_host_memory: true,
        can: Default::default(),
        costs: Default::default(),
        fitted_costs: None,
    }
    .identified()
}

/// A typical device of an architecture. It names the platform whose shipped winners suit it.
fn typical(architecture: &str) -> Option<Description> {
    let named = |platform: &str, vendor: &str| Description {
        platform: platform.to_owned(),
        vendor: vendor.to_owned(),
        name: architecture.to_owned(),
        architecture: architecture.to_owned(),
        ..any_gpu()
    };
    let model = named("", "");
    let device = if let Some(generation) = architecture.strip_prefix("sm_") {
        let reported_units = match generation.parse().ok().filter(|generation: &u32| (50..1000).contains(generation))? {
            80 => 108,
            90 => 132,
            _ => 64,
        };
        let (driver, device) = ("580".to_owned(), named("NVIDIA CUDA", "NVIDIA Corporation"));
        Description { reported_units, driver, max_group_size: 1024, local_memory: 48 << 10, vector_width: 1, ..device }
    } else if model.gfx_version().is_some() {
        Description {
            reported_units: 48,
            local_memory: 64 << 10,
            ..named("AMD Accelerated Parallel Processing", "AMD")
        }
    } else if let Some(execution_units) = model.execution_units() {
        let device =
            Description { subgroup_version: Some(3), ..named("Intel(R) OpenCL Graphics", "Intel(R) Corporation") };
        Description { reported_units: 24 * execution_units, local_memory: 64 << 10, has_double: false, ..device }
    } else if model.is_mobile_gpu() {
        Description { reported_units: 4, has_double: false, ..model }
    } else {
        let bits = ["x86_64-", "aarch64-"].iter().find_map(|family| architecture.strip_prefix(family))?;
        let vector_width = bits.parse::<u32>().ok().filter(|bits| [128, 256, 512].contains(bits))? / 32;
        let device = named("Portable Computing Language", "");
        Description { kind: DeviceKind::Cpu, reported_units: 8, vector_width, ..device }
    };
    Some(device.identified())
}

/// A database stores no limits, so the device gets those of its architecture.
impl From<SweptDevice> for Description {
    fn from(SweptDevice { platform, vendor, name, reported_units, is_cpu, architecture, driver }: SweptDevice) -> Self {
        let kind = if is_cpu { DeviceKind::Cpu } else { DeviceKind::Gpu };
        let limits = typical(&architecture).unwrap_or_else(any_gpu);
        Self { platform, vendor, name, reported_units, kind, architecture, driver, ..limits }.identified()
    }
}
