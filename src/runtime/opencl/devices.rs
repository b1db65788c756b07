//! Lists the machine's devices.

use std::cmp::Reverse;
use std::sync::OnceLock;

use opencl3::device::CL_DEVICE_TYPE_ALL;
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};

use super::loader::require_loader;
use super::{Result, query};
use crate::error::Error;
use crate::os::{driver, fork};
use crate::types::{Description, DeviceKind};

/// An OpenCL device of this machine.
#[derive(Debug)]
pub struct Device {
    handle: opencl3::device::Device,
    description: Description,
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
        self.description.shares_host_memory
    }

    /// Whether host arrays are best copied into mapped buffers.
    #[inline]
    pub(crate) fn maps_in_place(&self) -> bool {
        self.shares_host_memory() && self.description.can.maps_in_place
    }

    /// The number of earlier devices with the same platform and name. Unlike the index, it does not depend on which
    /// other drivers a process sees.
    pub(crate) fn index_among_identical(&self) -> usize {
        self.count_earlier(|other| other.name() == self.name())
    }

    /// The same card as the best of the platforms that list it. Most cards have only one.
    pub(crate) fn first_listing(&self) -> &Self {
        self.earlier().find(|other| other.is_same_card(self)).unwrap_or(self)
    }

    /// With no PCI addresses to compare, the nth of like cards on one platform is taken to be the nth on the other.
    fn is_same_card(&self, other: &Self) -> bool {
        let chip = |device: &Self| (device.description.architecture.clone(), device.description.compute_units());
        let place = |device: &Self| (chip(device), device.count_earlier(|earlier| chip(earlier) == chip(device)));
        match (self.pci_address(), other.pci_address()) {
            _ if self.kind() != DeviceKind::Gpu || self.description.platform == other.description.platform => false,
            (Some(one), Some(two)) => one == two,
            _ => !self.description.architecture.is_empty() && place(self) == place(other),
        }
    }

    fn earlier(&self) -> impl Iterator<Item = &'static Self> {
        devices().unwrap_or_default().iter().take(self.index)
    }

    /// The earlier devices of its platform that are `alike`.
    fn count_earlier(&self, alike: impl Fn(&Self) -> bool) -> usize {
        self.earlier().filter(|other| other.description.platform == self.description.platform && alike(other)).count()
    }

    /// Its PCI address, such as `0000:c1:00.0`, if the driver says.
    pub(crate) fn pci_address(&self) -> Option<String> {
        query::pci_address(&self.handle)
    }

    /// The names of its extensions.
    #[cfg(feature = "cli")]
    pub(crate) fn extensions(&self) -> String {
        self.handle.extensions().unwrap_or_default()
    }

    /// The `cl_device_id`, for other OpenCL libraries.
    pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.id()
    }

    #[cfg(feature = "internals")]
    pub(crate) fn described_as(&self, description: Description) -> Self {
        Self { description, ..*self }
    }

    pub(super) fn query(platform: &Platform, handle: opencl3::device::Device) -> Result<Self, ClError> {
        Ok(Self { description: query::describe(platform, &handle)?, handle, index: 0 })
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

/// What to do, if no GPU is listed although Mesa's rusticl is installed.
#[cfg(feature = "cli")]
pub fn hidden_gpu_hint() -> Option<&'static str> {
    let has_gpu = devices().ok()?.iter().any(|device| device.kind() == DeviceKind::Gpu);
    let is_rusticl = |platform: &Platform| platform.name().is_ok_and(|name| name == crate::types::device::RUSTICL);
    (!has_gpu && get_platforms().ok()?.iter().any(is_rusticl)).then_some(crate::error::ENABLE_RUSTICL)
}

/// The device at this position in [`devices`].
pub fn device(index: usize) -> Result<&'static Device> {
    let all = devices()?;
    all.get(index).ok_or(Error::NoSuchDevice { index, count: all.len() })
}

fn enumerate() -> Result<Vec<Device>> {
    require_loader()?;
    let platforms = get_platforms().ok().filter(|platforms| !platforms.is_empty());
    let platforms = platforms.ok_or(Error::NoOpenCl { cause: "no OpenCL platform was found" })?;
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
    // The loader's own order follows a directory listing, so names break ties. That puts a vendor's platform
    // before Mesa's, of which Clover goes last.
    found.sort_by_cached_key(|Device { description: device, .. }| {
        let class = (device.is_llvmpipe(), device.kind, device.kind == DeviceKind::Gpu && device.shares_host_memory);
        let is_superseded = device.kind == DeviceKind::Gpu && device.is_on_clover();
        (class, Reverse(device.compute_units()), is_superseded, device.platform.clone(), device.name.clone())
    });
    Ok(found.into_iter().enumerate().map(|(index, device)| Device { index, ..device }).collect())
}
