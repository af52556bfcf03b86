//! Disassembly assembles to what it came from.

use std::fmt::Write;

use wavesmith_asm::{Listing, Options, Summary, assemble, disassemble};
use wavesmith_object::CodeObject;

pub fn listing_of(object: &CodeObject, listing: &Listing) -> (String, Summary) {
    let mut text = Vec::new();
    let summary = disassemble(object, listing, &mut text).unwrap();
    (String::from_utf8(text).unwrap(), summary)
}

pub fn code_of(object: &CodeObject) -> Vec<u8> {
    let sections = object.sections().unwrap();
    sections
        .iter()
        .filter(|section| section.executable)
        .map(|section| section.bytes)
        .collect::<Vec<_>>()
        .concat()
}

/// Checks that two objects have the same code, descriptors and metadata.
pub fn compare(expected: &CodeObject, actual: &CodeObject) -> Result<(), String> {
    let (expected_code, actual_code) = (code_of(expected), code_of(actual));
    if expected_code != actual_code {
        let same = expected_code.iter().zip(&actual_code).take_while(|(a, b)| a == b).count();
        return Err(format!("the code differs from byte {same:#x} on"));
    }
    let kernels = |object: &CodeObject| {
        let mut kernels = object.kernels().unwrap();
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let described = kernels.into_iter().map(|mut kernel| {
            let entry = object.place_of(kernel.entry()).map(|place| place.offset);
            kernel.descriptor.set_entry_offset(0);
            (kernel.name, entry, kernel.descriptor)
        });
        described.collect::<Vec<_>>()
    };
    if let Some((a, b)) = kernels(expected).iter().zip(&kernels(actual)).find(|(a, b)| a != b) {
        return Err(format!("a kernel differs: {a:x?} became {b:x?}"));
    }
    let checks = [
        (kernels(expected).len() == kernels(actual).len(), "the number of kernels"),
        (expected.metadata().ok() == actual.metadata().ok(), "the metadata"),
        (expected.target_id() == actual.target_id(), "the target"),
    ];
    checks.iter().find(|check| !check.0).map_or(Ok(()), |check| Err(format!("{} differs", check.1)))
}

pub fn round_trip(object: &CodeObject) -> Result<Summary, String> {
    let (text, summary) = listing_of(object, &Listing::default());
    let again = assemble(&text, &Options::default())
        .map_err(|errors| format!("{} errors, first {}", errors.0.len(), errors.0[0]))?;
    compare(object, &CodeObject::parse(&again.object).unwrap()).map(|()| summary)
}

/// Random words reach every encoding that no assembler would write.
#[test]
fn any_words_survive() {
    let mut random = fastrand::Rng::with_seed(crate::seed());
    let mut failures = Vec::new();
    for target in crate::targets() {
        let mut source = String::new();
        let rows: Vec<_> = wavesmith_isa::Template::all(target).collect();
        for _ in 0..60_000 {
            // Flipping few bits of a real instruction keeps most of them instructions.
            let row = *random.choice(&rows).unwrap();
            let sparseness = random.usize(2..6);
            for word in
                wavesmith_isa::Instruction::new(row, target, target.default_wave_size()).words()
            {
                let noise = (0..sparseness).fold(!0, |noise, _| noise & random.u32(..));
                let literal = if random.u8(..8) == 0 {
                    random.choice([0xff, 0xfe, 0x1fe00]).unwrap()
                } else {
                    0
                };
                writeln!(source, ".long {}", word ^ noise | literal).unwrap();
            }
        }
        let object = assemble(&source, &Options { target: Some(target), ..Options::default() })
            .unwrap()
            .object;
        let object = CodeObject::parse(&object).unwrap();
        let outcome = round_trip(&object).map_err(|reason| {
            let (text, _) =
                listing_of(&object, &Listing { shows_encodings: true, ..Listing::default() });
            let mut parser = wavesmith_asm::Parser::new(target);
            let wrong = text.lines().filter(|line| {
                let Some((text, encoding)) = line.split_once("//").filter(|_| {
                    !line.contains(".long") && !line.contains(".L") && !line.contains("/*")
                }) else {
                    return false;
                };
                let words: Vec<_> = encoding
                    .split_whitespace()
                    .skip(1)
                    .map(|word| u32::from_str_radix(word, 16).unwrap())
                    .collect();
                !crate::oracle::Llvm::modes(target).any(|mode| {
                    parser.parse(text, mode.wave_size).is_ok_and(|parsed| parsed.words() == words)
                })
            });
            format!("{target}: {reason}\n{}", wrong.take(12).collect::<Vec<_>>().join("\n"))
        });
        match outcome {
            Ok(summary) => assert!(
                summary.instructions - summary.inexact_instructions > 20_000,
                "{target}: {summary:?}"
            ),
            Err(failure) => failures.push(failure),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Newer versions of LLVM put the constant 0 in unused sources, where LLVM 22 has zeros.
#[test]
fn other_padding_stays_readable() {
    let source = ".long 0xd5030000, 0x02020501, 0xd5810003, 0x02010104, 0xd5030000, 0x00020501";
    let object =
        assemble(source, &Options { target: "gfx1201".parse().ok(), ..Options::default() })
            .unwrap()
            .object;
    let object = CodeObject::parse(&object).unwrap();
    assert_eq!(
        round_trip(&object).unwrap(),
        Summary { instructions: 3, inexact_instructions: 0, unknown_words: 0 }
    );
    assert!(listing_of(&object, &Listing::default()).0.contains("\tv_mov_b32_e64 v3, v4\n"));
}
