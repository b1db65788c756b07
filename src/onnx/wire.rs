//! Protocol buffers, read in place.
//!
//! Generated decoders build a struct for each message, so two bytes of a file can take hundreds in memory, and they
//! copy typed weights. Here a message is checked once against its schema, and is then only a slice of the file.

use std::iter;

/// A message's known fields. No schema contains itself, which bounds the depth of a check.
pub type Schema = [Field];

#[derive(Clone, Copy)]
pub struct Field {
    pub number: u64,
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// Numbers, each in a field of its own or packed into one.
    Number(Width),
    Text,
    Bytes,
    Message(&'static Schema),
}

/// How a number is written. The discriminant is its wire type.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Varint = 0,
    Fixed64 = 1,
    Fixed32 = 5,
}

/// The wire type of length-delimited fields.
const DELIMITED: u64 = 2;

/// Bytes that have passed [`Message::parse`], so that reading them cannot fail.
#[derive(Clone, Copy, Default)]
pub struct Message<'a>(&'a [u8]);

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8], schema: &Schema) -> Result<Self, String> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let key = take_number(&mut rest, Width::Varint)?;
            let field = schema.iter().find(|field| field.number == key >> 3);
            let checked = take_payload(&mut rest, key)
                .and_then(|payload| field.map_or(Ok(()), |field| field.kind.check(key & 7, payload)));
            checked.map_err(|cause| match field {
                Some(field) => format!("in {}, {cause}", field.name),
                None => cause,
            })?;
        }
        Ok(Self(bytes))
    }

    pub fn all_bytes(self, field: Field) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        let next = move || {
            let key = (!rest.is_empty()).then(|| take_number(&mut rest, Width::Varint))?.ok()?;
            Some((key >> 3, take_payload(&mut rest, key).ok()?))
        };
        iter::from_fn(next).filter(move |(number, _)| *number == field.number).map(|(_, payload)| payload)
    }

    /// Floating-point numbers come as their bits.
    pub fn numbers(self, field: Field) -> impl Iterator<Item = u64> {
        let width = field.width();
        self.all_bytes(field).flat_map(move |mut rest| {
            iter::from_fn(move || (!rest.is_empty()).then(|| take_number(&mut rest, width))?.ok())
        })
    }

    pub fn texts(self, field: Field) -> impl Iterator<Item = &'a str> {
        self.all_bytes(field).flat_map(str::from_utf8)
    }

    pub fn messages(self, field: Field) -> impl Iterator<Item = Self> {
        self.all_bytes(field).map(Self)
    }

    /// If a singular field is repeated, the last value counts.
    pub fn integer(self, field: Field) -> Option<i64> {
        self.numbers(field).last().map(u64::cast_signed)
    }

    pub fn text(self, field: Field) -> &'a str {
        self.texts(field).last().unwrap_or_default()
    }

    pub fn message(self, field: Field) -> Option<Self> {
        self.messages(field).last()
    }
}

impl Kind {
    fn check(self, wire_type: u64, mut payload: &[u8]) -> Result<(), String> {
        match self {
            Self::Number(width) if wire_type == width as u64 || wire_type == DELIMITED => {
                while !payload.is_empty() {
                    take_number(&mut payload, width)?;
                }
                Ok(())
            }
            Self::Bytes if wire_type == DELIMITED => Ok(()),
            Self::Text if wire_type == DELIMITED => {
                str::from_utf8(payload).map(drop).map_err(|_| "the text is not UTF-8".to_owned())
            }
            Self::Message(schema) if wire_type == DELIMITED => Message::parse(payload, schema).map(drop),
            _ => Err("the value is not of the kind that ONNX puts there".to_owned()),
        }
    }
}

impl Field {
    fn width(self) -> Width {
        if let Kind::Number(width) = self.kind { width } else { Width::Varint }
    }

    pub fn put_number(self, out: &mut Vec<u8>, number: u64) {
        put_number(out, self.number << 3 | self.width() as u64, Width::Varint);
        put_number(out, number, self.width());
    }

    pub fn put_packed(self, out: &mut Vec<u8>, numbers: impl Iterator<Item = u64>) {
        let mut payload = Vec::new();
        numbers.for_each(|number| put_number(&mut payload, number, self.width()));
        self.put_bytes(out, &payload);
    }

    pub fn put_bytes(self, out: &mut Vec<u8>, payload: &[u8]) {
        self.put_length(out, payload.len());
        out.extend(payload);
    }

    /// Starts a field whose bytes the caller appends.
    pub fn put_length(self, out: &mut Vec<u8>, length: usize) {
        put_number(out, self.number << 3 | DELIMITED, Width::Varint);
        put_number(out, length as u64, Width::Varint);
        out.reserve(length);
    }
}

fn put_number(out: &mut Vec<u8>, mut number: u64, width: Width) {
    match width {
        Width::Fixed32 => out.extend((number as u32).to_le_bytes()),
        Width::Fixed64 => out.extend(number.to_le_bytes()),
        Width::Varint => {
            while number >= 0x80 {
                out.push(number as u8 | 0x80);
                number >>= 7;
            }
            out.push(number as u8);
        }
    }
}

/// A field's value, without its length.
fn take_payload<'a>(rest: &mut &'a [u8], key: u64) -> Result<&'a [u8], String> {
    let width = [Width::Varint, Width::Fixed64, Width::Fixed32].into_iter().find(|width| *width as u64 == key & 7);
    let start = *rest;
    match width {
        _ if key >> 3 == 0 => Err("a field has the number 0, so this is not a protocol buffer".to_owned()),
        Some(width) => take_number(rest, width).map(|_| &start[..start.len() - rest.len()]),
        None if key & 7 == DELIMITED => take_number(rest, Width::Varint).and_then(|length| take(rest, length)),
        None => Err(format!("a field has the wire type {}, which ONNX never uses", key & 7)),
    }
}

fn take_number(rest: &mut &[u8], width: Width) -> Result<u64, String> {
    match width {
        Width::Fixed32 => take(rest, 4).map(little_endian),
        Width::Fixed64 => take(rest, 8).map(little_endian),
        Width::Varint => match rest.iter().take(10).position(|byte| *byte < 0x80) {
            Some(last) => Ok(take(rest, last as u64 + 1)?.iter().rfold(0, |n, byte| n << 7 | u64::from(byte & 0x7f))),
            None if rest.len() < 10 => Err("a number is cut off".to_owned()),
            None => Err("a number is longer than 10 bytes".to_owned()),
        },
    }
}

fn take<'a>(rest: &mut &'a [u8], length: u64) -> Result<&'a [u8], String> {
    let taken = usize::try_from(length).ok().and_then(|length| rest.split_off(..length));
    taken.ok_or_else(|| format!("a field of {length} bytes is cut off after {}", rest.len()))
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}
