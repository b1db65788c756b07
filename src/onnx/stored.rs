//! A `TensorProto` that has been checked, and is still in its file's bytes.

use ndarray::ArrayD;

use super::element::{ElementType, Storage};
use super::schema::tensor::*;
use super::values::Values;
use super::wire::{Field, Message, little_endian};
use crate::error::quoted;

/// NumPy's limit.
const MAX_RANK: usize = 64;

const DATA_FIELDS: [Field; 7] = [RAW_DATA, FLOAT_DATA, INT32_DATA, STRING_DATA, INT64_DATA, DOUBLE_DATA, UINT64_DATA];

/// A tensor whose values have been counted, and not yet copied. So its shape can be trusted with an allocation.
pub struct Stored<'a> {
    /// Empty, if it has none.
    pub name: &'a str,
    pub(crate) element: ElementType,
    pub(crate) shape: Vec<usize>,
    message: Message<'a>,
}

impl<'a> Stored<'a> {
    pub(crate) fn new(message: Message<'a>) -> Result<Self, String> {
        let (name, element) = (message.text(NAME), ElementType(message.integer(DATA_TYPE).unwrap_or(0)));
        let checked = shape(message).and_then(|shape| Self { name, element, shape, message }.checked());
        checked.map_err(|cause| with_name(name, &cause))
    }

    /// Copies the values.
    pub fn load(&self) -> Result<Values, String> {
        let values = if self.is_external() {
            Err("has its values in another file, and external data is not read".to_owned())
        } else {
            Values::load(self)
        };
        values.map_err(|cause| with_name(self.name, &cause))
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The numbers that make up the elements, from either form. Those of a signed type need not be sign-extended.
    pub(crate) fn numbers(&self, storage: Storage) -> impl Iterator<Item = u64> {
        self.raw().chunks_exact(storage.bytes).map(little_endian).chain(self.message.numbers(storage.field))
    }

    pub(crate) fn strings(&self) -> impl Iterator<Item = &'a [u8]> {
        self.message.all_bytes(STRING_DATA)
    }

    pub(crate) fn is_raw(&self) -> bool {
        !self.raw().is_empty()
    }

    pub(crate) fn collect<T>(&self, mut next: impl FnMut() -> Option<T>) -> Result<ArrayD<T>, String> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(self.len()).map_err(|_| "does not fit in memory")?;
        for index in 0..self.len() {
            elements.push(next().ok_or_else(|| format!("has no valid {} as its element {index}", self.element))?);
        }
        ArrayD::from_shape_vec(&self.shape[..], elements).map_err(|error| error.to_string())
    }

    fn raw(&self) -> &'a [u8] {
        self.message.all_bytes(RAW_DATA).last().unwrap_or_default()
    }

    fn is_external(&self) -> bool {
        self.message.integer(DATA_LOCATION) == Some(1)
    }

    fn checked(self) -> Result<Self, String> {
        let (element, shape) = (self.element, &self.shape);
        if element.0 <= 0 {
            return Err("has no element type".to_owned());
        }
        if self.message.all_bytes(SEGMENT).next().is_some() {
            return Err("is a segment of a larger one, which is not read".to_owned());
        }
        let Some(storage) = element.storage().filter(|_| !self.is_external()) else { return Ok(self) };
        let (field_used, each, unit) = match self.is_raw() && element != ElementType::STRING {
            true => (RAW_DATA, storage.parts * storage.bytes, "bytes"),
            false => (storage.field, storage.parts, "values"),
        };
        if let Some(stray) =
            DATA_FIELDS.iter().find(|field| field.number != field_used.number && self.count(**field) > 0)
        {
            return Err(format!(
                "of {element} has values in {}, where only {} may have any",
                stray.name, field_used.name
            ));
        }
        let (found, needed) = (self.count(field_used), self.len() as u128 * each as u128);
        if found as u128 != needed {
            return Err(format!(
                "has {found} {unit} in {}, but {shape:?} of {element} takes {needed}",
                field_used.name
            ));
        }
        Ok(self)
    }

    fn count(&self, field: Field) -> usize {
        match field.number {
            number if number == RAW_DATA.number => self.raw().len(),
            number if number == STRING_DATA.number => self.strings().count(),
            _ => self.message.numbers(field).count(),
        }
    }
}

fn shape(message: Message) -> Result<Vec<usize>, String> {
    let dims = Vec::from_iter(message.numbers(DIMS).map(u64::cast_signed).take(MAX_RANK + 1));
    if dims.len() > MAX_RANK {
        return Err(format!("has more than {MAX_RANK} axes"));
    }
    if dims.iter().any(|dim| *dim < 0) {
        return Err(format!("has a negative size in its shape {dims:?}"));
    }
    // An empty array still has strides, so a 0 does not excuse the other sizes.
    match dims.iter().try_fold(1_isize, |product, &dim| product.checked_mul(dim.max(1).try_into().ok()?)) {
        Some(_) => Ok(dims.into_iter().map(|dim| dim as usize).collect()),
        None => Err(format!("has the shape {dims:?}, which is too large to address")),
    }
}

fn with_name(name: &str, cause: &str) -> String {
    if name.is_empty() { format!("the tensor {cause}") } else { format!("the tensor {} {cause}", quoted(name)) }
}
