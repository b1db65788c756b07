//! cuDNN's backend API, in which every object is a descriptor with numbered attributes.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use super::constants::*;
use crate::cli::cuda::{Address, Stream};
use crate::cli::library::{Handle, Library, Opaque, check, functions};
use crate::error::Result;

functions!(Api {
    cudnnCreate(*mut Opaque) -> i32;
    cudnnDestroy(Opaque) -> i32;
    cudnnSetStream(Opaque, Opaque) -> i32;
    cudnnBackendCreateDescriptor(i32, *mut Opaque) -> i32;
    cudnnBackendDestroyDescriptor(Opaque) -> i32;
    cudnnBackendSetAttribute(Opaque, i32, i32, i64, *const c_void) -> i32;
    cudnnBackendGetAttribute(Opaque, i32, i32, i64, *mut i64, *mut c_void) -> i32;
    cudnnBackendFinalize(Opaque) -> i32;
    cudnnBackendExecute(Opaque, Opaque, Opaque) -> i32;
});

/// The value of an attribute.
#[derive(Clone, Copy)]
pub enum Value<'v, 'a> {
    /// The backend's own cuDNN handle.
    Handle,
    DataType(i32),
    ConvolutionMode(i32),
    HeuristicMode(i32),
    Float(f32),
    Double(f64),
    Integers(&'v [i64]),
    Addresses(&'v [Address]),
    Descriptor(&'v Descriptor<'a>),
}

pub struct Backend {
    api: Api,
    handle: Handle,
}

impl Backend {
    /// # Safety
    /// The stream must outlive the backend.
    pub unsafe fn load(stream: &Stream) -> Result<Self> {
        let files = ["libcudnn.so.9", "libcudnn.so.8", "cudnn64_9.dll", "cudnn64_8.dll"];
        let api = Api::load(Library::open(&files, "Install cuDNN, or add its folder to LD_LIBRARY_PATH")?)?;
        // SAFETY: the handle is paired with its own destructor, and the caller guarantees the stream.
        unsafe {
            let handle = Handle::new("cudnnCreate", |new| (api.cudnnCreate)(new), api.cudnnDestroy)?;
            check("cudnnSetStream", (api.cudnnSetStream)(handle.raw(), stream.raw()))?;
            Ok(Self { api, handle })
        }
    }

    /// A finalized descriptor with these attributes.
    pub fn build<'a>(&'a self, kind: Kind, attributes: &[(i32, Value<'_, 'a>)]) -> Result<Descriptor<'a>> {
        let parts = attributes.iter().filter_map(|&(_, value)| match value {
            Value::Descriptor(part) => Some(part.clone()),
            _ => None,
        });
        let descriptor = self.create(kind, parts.collect())?;
        attributes.iter().try_for_each(|&(attribute, value)| descriptor.set(attribute, value))?;
        // SAFETY: the descriptor and its parts are live.
        let status = unsafe { (self.api.cudnnBackendFinalize)(descriptor.handle.raw()) };
        check(&format!("cudnnBackendFinalize of the {}", kind.1), status).map(|()| descriptor)
    }

    fn create<'a>(&'a self, Kind(kind, _): Kind, parts: Rc<[Descriptor<'a>]>) -> Result<Descriptor<'a>> {
        let (create, destroy) = (self.api.cudnnBackendCreateDescriptor, self.api.cudnnBackendDestroyDescriptor);
        // SAFETY: the first function writes a descriptor, which the second frees.
        let handle = unsafe { Handle::new("cudnnBackendCreateDescriptor", |new| create(kind, new), destroy)? };
        Ok(Descriptor { backend: self, handle: Rc::new(handle), _parts: parts })
    }
}

/// A shared reference to a descriptor.
#[derive(Clone)]
pub struct Descriptor<'a> {
    backend: &'a Backend,
    handle: Rc<Handle>,
    /// The descriptors that it was made from, to which cuDNN may still point.
    _parts: Rc<[Descriptor<'a>]>,
}

impl Descriptor<'_> {
    /// The engine configs that these heuristics propose, best guess first.
    pub fn engine_configs(&self) -> Result<Vec<Self>> {
        // SAFETY: with no room for elements, cuDNN writes only their number.
        let count = unsafe { self.get::<Opaque>(ENGINEHEUR_RESULTS, TYPE_BACKEND_DESCRIPTOR, &mut [])? };
        self.descriptors(ENGINEHEUR_RESULTS, ENGINECFG, count)
    }

    /// The numerical notes of this config's engine.
    pub fn numerical_notes(&self) -> Result<Vec<i32>> {
        let mut all = Vec::new();
        for engine in self.descriptors(ENGINECFG_ENGINE, ENGINE, 1)? {
            let mut notes = [0_i32; NOTE_TYPE_COUNT as usize];
            // SAFETY: a note is a C enum.
            let count = unsafe { engine.get(ENGINE_NUMERICAL_NOTE, TYPE_NUMERICAL_NOTE, &mut notes)? };
            all.extend(notes.into_iter().take(count));
        }
        Ok(all)
    }

    /// The size of this plan's workspace.
    pub fn workspace_bytes(&self) -> Result<usize> {
        let mut bytes = [0_i64];
        // SAFETY: the element has the stated type.
        unsafe { self.get(EXECUTION_PLAN_WORKSPACE_SIZE, TYPE_INT64, &mut bytes)? };
        Ok(bytes[0] as usize)
    }

    /// Starts this plan on the backend's stream.
    ///
    /// # Safety
    /// The variant pack must point to live buffers of the sizes that the plan needs.
    pub unsafe fn execute(&self, pack: &Self) -> Result<()> {
        let Backend { api, handle } = self.backend;
        // SAFETY: the descriptors are live, and the caller guarantees the buffers.
        let status = unsafe { (api.cudnnBackendExecute)(handle.raw(), self.handle.raw(), pack.handle.raw()) };
        check("cudnnBackendExecute", status)
    }

    fn set(&self, attribute: i32, value: Value) -> Result<()> {
        // SAFETY: each arm names the type of its elements.
        unsafe {
            match value {
                Value::Handle => self.set_elements(attribute, TYPE_HANDLE, &[self.backend.handle.raw()]),
                Value::DataType(data_type) => self.set_elements(attribute, TYPE_DATA_TYPE, &[data_type]),
                Value::ConvolutionMode(mode) => self.set_elements(attribute, TYPE_CONVOLUTION_MODE, &[mode]),
                Value::HeuristicMode(mode) => self.set_elements(attribute, TYPE_HEUR_MODE, &[mode]),
                Value::Float(number) => self.set_elements(attribute, TYPE_FLOAT, &[number]),
                Value::Double(number) => self.set_elements(attribute, TYPE_DOUBLE, &[number]),
                Value::Integers(integers) => self.set_elements(attribute, TYPE_INT64, integers),
                Value::Addresses(addresses) => self.set_elements(attribute, TYPE_VOID_PTR, addresses),
                Value::Descriptor(part) => self.set_elements(attribute, TYPE_BACKEND_DESCRIPTOR, &[part.handle.raw()]),
            }
        }
    }

    /// # Safety
    /// `T` must be the type that `type_` names.
    unsafe fn set_elements<T>(&self, attribute: i32, type_: i32, elements: &[T]) -> Result<()> {
        let (set, count) = (self.backend.api.cudnnBackendSetAttribute, elements.len() as i64);
        // SAFETY: the slice has the stated length, and cuDNN copies it.
        let status = unsafe { set(self.handle.raw(), attribute, type_, count, elements.as_ptr().cast()) };
        check(&format!("cudnnBackendSetAttribute {attribute}"), status)
    }

    /// Reads an attribute into `elements`, and returns the number that it has.
    ///
    /// # Safety
    /// `T` must be the type that `type_` names.
    unsafe fn get<T>(&self, attribute: i32, type_: i32, elements: &mut [T]) -> Result<usize> {
        let (get, room, mut count) = (self.backend.api.cudnnBackendGetAttribute, elements.len() as i64, 0);
        let elements = if room == 0 { ptr::null_mut() } else { elements.as_mut_ptr().cast() };
        // SAFETY: the slice has the stated length.
        let status = unsafe { get(self.handle.raw(), attribute, type_, room, &mut count, elements) };
        check(&format!("cudnnBackendGetAttribute {attribute}"), status).map(|()| count as usize)
    }

    /// Reads an attribute that holds up to `most` descriptors. cuDNN fills in ones that the caller has created.
    fn descriptors(&self, attribute: i32, kind: Kind, most: usize) -> Result<Vec<Self>> {
        let create = |_| self.backend.create(kind, Rc::new([self.clone()]));
        let mut descriptors = (0..most).map(create).collect::<Result<Vec<_>>>()?;
        let mut raw: Vec<Opaque> = descriptors.iter().map(|descriptor| descriptor.handle.raw()).collect();
        // SAFETY: the elements are live descriptors.
        descriptors.truncate(unsafe { self.get(attribute, TYPE_BACKEND_DESCRIPTOR, &mut raw)? });
        Ok(descriptors)
    }
}
