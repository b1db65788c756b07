//! Finds and describes the machine's devices.

use std::cmp::Reverse;
use std::sync::OnceLock;

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};

use super::Result;
use crate::error::Error;
use crate::os::{driver, fork};
use crate::types::device::{split_name, tidy};
use crate::types::{Description, DeviceKind};

/// An OpenCL device of this machine.
#[derive(Debug)]
pub struct Device {
    handle: opencl3::device::Device,
    description: Description,
    /// Tells an integrated GPU from a discrete one.
    shares_host_memory: bool,
    index: usize,
}

impl Device {
    /// Its position in [`devices`], which is what selects it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its name, with no software versions in it.
    pub fn name(&self) -> &str {
        &self.description.name
    }

    /// What sort of processor it is.
    pub fn kind(&self) -> DeviceKind {
        self.description.kind
    }

    pub(crate) fn description(&self) -> &Description {
        &self.description
    }

    #[inline]
    pub(crate) fn shares_host_memory(&self) -> bool {
        self.shares_host_memory
    }

    /// The number of earlier devices with the same platform and name. Unlike the index, it does not depend on which
    /// other drivers a process sees.
    pub(crate) fn index_among_identical(&self) -> usize {
        let is_twin =
            |other: &&Self| other.description.platform == self.description.platform && other.name() == self.name();
        devices().unwrap_or_default().iter().take(self.index).filter(is_twin).count()
    }

    /// Its PCI address, such as `0000:c1:00.0`, if the driver says.
    #[cfg(feature = "bindings")]
    pub(crate) fn pci_address(&self) -> Option<String> {
        self.handle.extensions().ok()?.contains("cl_khr_pci_bus_info").then_some(())?;
        let at = self.handle.pcibusinfokhr_intel().ok()?;
        Some(format!("{:04x}:{:02x}:{:02x}.{:x}", at.pci_domain, at.pci_bus, at.pci_device, at.pci_function))
    }

    /// The `cl_device_id`, for other OpenCL libraries.
    pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.id()
    }

    #[cfg(feature = "internals")]
    pub(crate) fn described_as(&self, description: Description) -> Self {
        Self { shares_host_memory: description.kind == DeviceKind::Cpu, description, ..*self }
    }

    pub(super) fn query(platform: &Platform, handle: opencl3::device::Device) -> Result<Self, ClError> {
        let (name, compiler) = split_name(&handle.name()?);
        let versions = [Some(handle.driver_version()?), Some(platform.version()?), compiler];
        let kind = match handle.dev_type()? {
            // A simulator claims every type, and is a CPU.
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Accelerator,
        };
        let max_items = handle.max_work_item_sizes()?.first().copied().unwrap_or(1);
        let (vector_width, extensions) = (handle.native_vector_width_float()?, handle.extensions()?);
        let has = |extension: &str| extensions.split_whitespace().any(|name| name == extension);
        let architecture = if has("cl_nv_device_attribute_query") {
            format!("sm_{}{}", handle.compute_capability_major_nv()?, handle.compute_capability_minor_nv()?)
        } else if kind == DeviceKind::Cpu {
            format!("{}-{}", std::env::consts::ARCH, vector_width * u32::BITS)
        } else {
            String::new()
        };
        let description = Description {
            platform: tidy(&platform.name()?),
            vendor: tidy(&handle.vendor()?),
            name,
            compute_units: handle.max_compute_units()?.max(1),
            kind,
            driver: tidy(&versions.into_iter().flatten().collect::<Vec<_>>().join("; ")),
            max_group_size: handle.max_work_group_size()?.min(max_items),
            local_memory: handle.local_mem_size()?,
            memory: handle.global_mem_size()?,
            max_buffer: handle.max_mem_alloc_size()?,
            vector_width,
            architecture,
            has_double: has("cl_khr_fp64"),
            cache: handle.global_mem_cache_size().unwrap_or(0),
            can: Default::default(),
            costs: Default::default(),
        }
        .identified();
        let shares_host_memory = kind == DeviceKind::Cpu || handle.host_unified_memory().unwrap_or(false);
        Ok(Self { handle, description, shares_host_memory, index: 0 })
    }
}

/// The OpenCL devices, best first: graphics cards, integrated GPUs, accelerators, CPUs and software renderers.
///
/// # Errors
/// [`Error::NoOpenCl`] if there is none.
pub fn devices() -> Result<&'static [Device]> {
    // Asked once, because some drivers crash when two threads start them at the same time.
    static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();
    fork::claim_drivers()?;
    DEVICES.get_or_init(|| driver::start(enumerate)).as_deref().map_err(Error::clone)
}

/// Whether the library that finds OpenCL's drivers could be loaded.
pub fn has_loader() -> bool {
    cl3::load_library().is_ok()
}

/// The device at this position in [`devices`].
pub fn device(index: usize) -> Result<&'static Device> {
    let all = devices()?;
    all.get(index).ok_or(Error::NoSuchDevice { index, count: all.len() })
}

fn enumerate() -> Result<Vec<Device>> {
    let platforms = match get_platforms() {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(Error::NoOpenCl { cause: "no OpenCL loader was found" });
        }
        _ => return Err(Error::NoOpenCl { cause: "no OpenCL platform was found" }),
    };
    // One broken driver must not hide the others.
    let mut found: Vec<Device> = platforms
        .iter()
        .flat_map(|platform| {
            let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
            ids.into_iter().filter_map(|id| Device::query(platform, opencl3::device::Device::new(id)).ok())
        })
        .collect();
    if found.is_empty() {
        return Err(Error::NoOpenCl { cause: "OpenCL is installed, but no platform has a device" });
    }
    // The loader's own order follows a directory listing, so names break ties.
    found.sort_by_cached_key(|Device { description: device, shares_host_memory, .. }| {
        let class = (device.is_llvmpipe(), device.kind, device.kind == DeviceKind::Gpu && *shares_host_memory);
        (class, Reverse(device.compute_units), device.platform.clone(), device.name.clone())
    });
    Ok(found.into_iter().enumerate().map(|(index, device)| Device { index, ..device }).collect())
}
