//! Asks a driver what its device is.

use opencl3::device::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::ClError;
use opencl3::platform::Platform;

use crate::types::device::{gpu_architecture, split_name, tidy};
use crate::types::{Description, DeviceKind};

pub fn describe(platform: &Platform, handle: &Device) -> Result<Description, ClError> {
    let (name, compiler) = split_name(&handle.name()?);
    let versions = [Some(handle.driver_version()?), Some(platform.version()?), compiler];
    let kind = match handle.dev_type()? {
        // A simulator claims every type, and is a CPU.
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
        _ => DeviceKind::Accelerator,
    };
    let max_items = handle.max_work_item_sizes()?.first().copied().unwrap_or(1);
    let has_no_timeout =
        || has(handle, NVIDIA_QUERIES) && handle.compute_kernel_exec_timeout_nv().is_ok_and(|it| it == 0);
    let device = Description {
        platform: tidy(&platform.name()?),
        vendor: tidy(&handle.vendor()?),
        name,
        reported_units: handle.max_compute_units()?.max(1),
        kind,
        driver: tidy(&versions.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        max_group_size: handle.max_work_group_size()?.min(max_items),
        local_memory: handle.local_mem_size()?,
        memory: handle.global_mem_size()?,
        max_buffer: handle.max_mem_alloc_size()?,
        vector_width: handle.native_vector_width_float()?,
        architecture: String::new(),
        has_double: has(handle, "cl_khr_fp64"),
        cache: handle.global_mem_cache_size().unwrap_or(0),
        subgroup_version: subgroup_version(handle).filter(|_| kind == DeviceKind::Gpu),
        may_have_watchdog: kind == DeviceKind::Gpu && !has_no_timeout(),
        shares_host_memory: kind == DeviceKind::Cpu || handle.host_unified_memory().unwrap_or(false),
        can: Default::default(),
        costs: Default::default(),
        fitted_costs: None,
    };
    Ok(Description { architecture: architecture(&device, handle)?, ..device }.identified())
}

const NVIDIA_QUERIES: &str = "cl_nv_device_attribute_query";

fn architecture(device: &Description, handle: &Device) -> Result<String, ClError> {
    if has(handle, NVIDIA_QUERIES) {
        return Ok(format!("sm_{}{}", handle.compute_capability_major_nv()?, handle.compute_capability_minor_nv()?));
    }
    if device.kind == DeviceKind::Cpu {
        return Ok(format!("{}-{}", std::env::consts::ARCH, device.vector_width * u32::BITS));
    }
    let ip_version = has(handle, "cl_intel_device_attribute_query").then(|| handle.device_ip_version_intel().ok());
    Ok(gpu_architecture(device, &handle.version()?, ip_version.flatten()).unwrap_or_default())
}

fn subgroup_version(handle: &Device) -> Option<u32> {
    let major = handle.version().ok()?.strip_prefix("OpenCL ")?.split('.').next()?.parse().ok()?;
    (major >= 2 && has(handle, "cl_khr_subgroups")).then_some(major)
}

/// Its PCI address, such as `0000:c1:00.0`, if the driver says.
pub fn pci_address(handle: &Device) -> Option<String> {
    let at = has(handle, "cl_khr_pci_bus_info").then(|| handle.pcibusinfokhr_intel().ok())??;
    Some(format!("{:04x}:{:02x}:{:02x}.{:x}", at.pci_domain, at.pci_bus, at.pci_device, at.pci_function))
}

fn has(handle: &Device, extension: &str) -> bool {
    handle.extensions().is_ok_and(|names| names.split_whitespace().any(|name| name == extension))
}
