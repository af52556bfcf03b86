//! What is known of the types of a kernel's parameters.

use wavesmith_object::demangle;
use wavesmith_object::metadata::KernelMetadata;

use super::Value;

/// A kind of type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// `bool` and `char` too.
    Integer,
    /// `half`, `float` or `double`.
    Float,
    /// To any memory.
    Pointer,
    /// The kernel has C's linkage or is hand-written, so the value has to say.
    Unknown,
    /// A structure, a vector or a small float.
    Other,
}

impl Class {
    /// Whether the value can be of such a type.
    pub fn admits(self, value: &Value) -> bool {
        !matches!(
            (self, value),
            (Self::Float, Value::Integer(_)) | (Self::Integer | Self::Pointer, Value::Float(_))
        )
    }
}

/// One that the caller passes.
#[derive(Clone, Copy)]
pub struct Parameter {
    /// Its size.
    pub bytes: usize,
    /// The kind of its type.
    pub class: Class,
}

/// The types in the last brackets of a demangled name.
fn declared_types(signature: &str) -> Option<Vec<&str>> {
    let (list, mut types, mut depth) = (signature.strip_suffix(')')?, Vec::new(), 0);
    let mut end = list.len();
    for (at, character) in list.char_indices().rev() {
        match (character, depth) {
            (',' | '(', 0) => {
                types.insert(0, list[at + 1..end].trim());
                end = at;
                if character == '(' {
                    return Some(types);
                }
            }
            (')' | '>' | '}', _) => depth += 1,
            ('(' | '<' | '{', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

fn classify(name: &str) -> Class {
    const INTEGERS: [&str; 7] = ["bool", "char", "short", "int", "long", "signed", "unsigned"];
    let is_integer = |word: &str| {
        INTEGERS.iter().any(|it| word.strip_prefix('u').unwrap_or(word) == *it || word == *it)
    };
    match name {
        "half" | "float" | "double" => Class::Float,
        _ if name.ends_with('*') => Class::Pointer,
        _ if name.split(' ').all(is_integer) => Class::Integer,
        _ => Class::Other,
    }
}

/// The parameters that the caller passes, if the metadata lists them. OpenCL's names their types, and
/// so does a C++ symbol.
pub fn parameters(symbol: &str, metadata: Option<&KernelMetadata>) -> Vec<Parameter> {
    let listed = metadata.iter().flat_map(|it| it.arguments.iter().flatten());
    let (listed, signature) =
        (Vec::from_iter(listed.filter(|it| !it.is_hidden())), demangle(symbol));
    let declared = declared_types(&signature).filter(|types| types.len() == listed.len());
    let parameter = |index: usize| {
        let argument = listed[index];
        let name = argument.type_name.as_deref().or(declared.as_ref().map(|types| types[index]));
        let class = match argument.kind.as_str() {
            "global_buffer" => Class::Pointer,
            _ => name.map_or(Class::Unknown, classify),
        };
        Parameter { bytes: argument.size as usize, class }
    };
    (0..listed.len()).map(parameter).collect()
}
