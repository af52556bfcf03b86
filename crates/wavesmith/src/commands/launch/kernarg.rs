//! Kernel arguments as they are typed.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use half::{bf16, f16};
use wavesmith_machine::runtime::Value;

/// A type of value or of array element.
#[derive(Debug)]
pub struct ElementType {
    name: &'static str,
    /// NumPy's name for it. NumPy has no bf16, so that is stored as its bits.
    pub npy: &'static str,
    parse: fn(&str) -> Option<Value>,
}

fn integer(text: &str, size: usize, signed: bool) -> Option<Value> {
    let (bits, lower) = (8 * size as u32, text.to_ascii_lowercase());
    // Hexadecimal gives the bits, whatever the sign.
    let (value, signed) = match lower.strip_prefix("0x") {
        Some(digits) => (u64::from_str_radix(digits, 16).ok()?.into(), false),
        None => (text.parse::<i128>().ok()?, signed),
    };
    let range = if signed { -1 << (bits - 1)..1 << (bits - 1) } else { 0..1 << bits };
    range.contains(&value).then(|| Value::Integer(value.to_le_bytes()[..size].into()))
}

macro_rules! float {
    ($parsed:ty, $convert:expr) => {
        |text| {
            let value = $convert(text.parse::<$parsed>().ok()?);
            let overflowed = value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
            (!overflowed).then(|| Value::Float(value.to_le_bytes().into()))
        }
    };
}

#[rustfmt::skip]
static TYPES: [ElementType; 12] = [
    ElementType { name: "u8",   npy: "|u1", parse: |text| integer(text, 1, false) },
    ElementType { name: "i8",   npy: "|i1", parse: |text| integer(text, 1, true) },
    ElementType { name: "u16",  npy: "<u2", parse: |text| integer(text, 2, false) },
    ElementType { name: "i16",  npy: "<i2", parse: |text| integer(text, 2, true) },
    ElementType { name: "u32",  npy: "<u4", parse: |text| integer(text, 4, false) },
    ElementType { name: "i32",  npy: "<i4", parse: |text| integer(text, 4, true) },
    ElementType { name: "u64",  npy: "<u8", parse: |text| integer(text, 8, false) },
    ElementType { name: "i64",  npy: "<i8", parse: |text| integer(text, 8, true) },
    ElementType { name: "f16",  npy: "<f2", parse: float!(f64, f16::from_f64) },
    ElementType { name: "bf16", npy: "<u2", parse: float!(f64, bf16::from_f64) },
    ElementType { name: "f32",  npy: "<f4", parse: float!(f32, f32::from) },
    ElementType { name: "f64",  npy: "<f8", parse: float!(f64, f64::from) },
];

fn element_type(name: &str) -> Result<&'static ElementType, String> {
    TYPES.iter().find(|ty| ty.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = TYPES.iter().map(|ty| ty.name).collect();
        format!("unknown type {name:?}; the types are {}", names.join(", "))
    })
}

/// One word of a kernel's arguments.
#[derive(Clone, Debug)]
pub enum Kernarg {
    Value(Value),
    /// A buffer filled from one file, and perhaps saved to another.
    In {
        from: PathBuf,
        to: Option<PathBuf>,
    },
    /// A zeroed buffer that is saved.
    Out {
        to: PathBuf,
        element: &'static ElementType,
        shape: Vec<u64>,
    },
    OpenStruct,
    CloseStruct,
}

impl FromStr for Kernarg {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "[" => return Ok(Self::OpenStruct),
            "]" => return Ok(Self::CloseStruct),
            _ => {}
        }
        let (kind, rest) =
            text.split_once(':').ok_or("expected KIND:..., such as u32:7 or in:a.npy")?;
        match kind.to_ascii_lowercase().as_str() {
            "in" => Ok(Self::In { from: rest.into(), to: None }),
            "inout" => inout(rest).ok_or("expected inout:FROM:TO".into()),
            "out" => out(rest),
            "lds" => Ok(Self::Value(Value::Lds(rest.parse().map_err(|_| "expected lds:BYTES")?))),
            "bytes" => hex(rest).ok_or("expected pairs of hexadecimal digits".into()),
            name => {
                let value = (element_type(name)?.parse)(rest);
                value
                    .map(Self::Value)
                    .ok_or_else(|| format!("{rest:?} is not a value of type {name}"))
            }
        }
    }
}

fn inout(paths: &str) -> Option<Kernarg> {
    // Paths may hold colons themselves.
    let mut splits = paths.match_indices(':').map(|(at, _)| (&paths[..at], &paths[at + 1..]));
    let (from, to) = splits.clone().find(|(from, _)| Path::new(from).is_file()).or(splits.next())?;
    Some(Kernarg::In { from: from.into(), to: Some(to.into()) })
}

fn out(text: &str) -> Result<Kernarg, String> {
    const USAGE: &str = "expected out:FILE:TYPE:SHAPE, such as out:c.npy:f32:1024x1024";
    let [shape, element, to] = text.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err(USAGE.into());
    };
    let shape = shape.split(['x', 'X', ',']).map(str::parse).collect::<Result<_, _>>();
    Ok(Kernarg::Out {
        to: to.into(),
        shape: shape.map_err(|_| USAGE)?,
        element: element_type(element)?,
    })
}

fn hex(digits: &str) -> Option<Kernarg> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let bytes = (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    Some(Kernarg::Value(Value::Bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(text: &str) -> Option<Vec<u8>> {
        match text.parse().ok()? {
            Kernarg::Value(Value::Integer(bytes) | Value::Float(bytes) | Value::Bytes(bytes)) => {
                Some(bytes)
            }
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn values_have_their_types_bits() {
        assert_eq!(bytes("I16:-2").unwrap(), [0xfe, 0xff]);
        assert_eq!(bytes("i8:0x80").unwrap(), [0x80]);
        assert_eq!(bytes("u64:18446744073709551615").unwrap(), [0xff; 8]);
        assert_eq!(bytes("f16:1.5").unwrap(), [0x00, 0x3e]);
        assert_eq!(bytes("bf16:-inf").unwrap(), [0x80, 0xff]);
        assert_eq!(bytes("f32:0.999").unwrap(), 0.999f32.to_le_bytes());
        assert_eq!(bytes("bytes:01fF").unwrap(), [1, 255]);
    }

    #[test]
    fn values_that_do_not_fit_are_refused() {
        for text in
            ["u8:256", "i8:128", "u32:-1", "u32:1.5", "f16:1e6", "f32:1,5", "bytes:123", "7"]
        {
            assert_eq!(bytes(text), None, "{text}");
        }
    }
}
