//! Asks `llvm-mc` about many instructions at once.

use std::collections::HashSet;
use std::process::Command;

use wavesmith_isa::{Generation, Instruction, Target, WaveSize};

#[derive(Clone, Copy, Debug)]
pub struct Llvm {
    pub target: Target,
    pub wave_size: WaveSize,
}

/// What LLVM made of a line.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Bytes(Vec<u8>),
    /// It is fine, but names a symbol.
    Relocatable,
    Refused,
    Crashed,
}

pub fn bytes_of(instruction: &Instruction) -> Vec<u8> {
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    bytes
}

pub fn parse_bytes(list: &str) -> Option<Vec<u8>> {
    let words = list.split([',', ' ', '[', ']', '\t']).filter(|word| !word.is_empty());
    words.map(|word| u8::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect()
}

/// Asks about `cases`, and narrows a crash down to the single ones that cause it.
fn around_crashes<C, R: Clone>(
    cases: &[C],
    crashed: &R,
    ask: &dyn Fn(&[C]) -> Option<Vec<R>>,
) -> Vec<R> {
    const BATCH: usize = 20_000;
    match (cases.len() <= BATCH).then(|| ask(cases)).flatten() {
        Some(answers) => answers,
        None if cases.len() == 1 => vec![crashed.clone()],
        None => cases
            .chunks(cases.len().div_ceil(8))
            .flat_map(|part| around_crashes(part, crashed, ask))
            .collect(),
    }
}

impl Llvm {
    pub fn modes(target: Target) -> impl Iterator<Item = Self> {
        let sizes = [WaveSize::Wave32, WaveSize::Wave64].into_iter();
        sizes
            .filter(move |&size| target.supports(size))
            .map(move |wave_size| Self { target, wave_size })
    }

    fn run(self, true16: char, action: &str, input: &str) -> Option<(String, String)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        let output = Command::new("llvm-mc-22")
            .args(["-triple=amdgcn-amd-amdhsa", action])
            .arg(format!("-mcpu={}", self.target))
            .arg(format!("-mattr=+wavefrontsize{},{true16}real-true16", self.wave_size.lanes()))
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stdin(file.reopen().unwrap())
            .output()
            .expect("llvm-mc-22 is installed");
        let [out, errors] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        output.status.code().map(|_| (out, errors))
    }

    fn assemble_in(self, true16: char, lines: &[&str]) -> Vec<Verdict> {
        around_crashes(lines, &Verdict::Crashed, &|lines| self.try_assemble(true16, lines))
    }

    fn try_assemble(self, true16: char, lines: &[&str]) -> Option<Vec<Verdict>> {
        // A marker after each line keeps the output in step, whatever the line gave.
        let (out, errors) = self.run(
            true16,
            "-show-encoding",
            &lines.iter().map(|line| format!("{line}\n.byte 7\n")).collect::<String>(),
        )?;
        let refused: HashSet<usize> = errors
            .lines()
            .filter(|line| line.contains(": error:"))
            .filter_map(|line| line.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok())
            .collect();
        let verdicts: Vec<_> = (0..lines.len())
            .zip(out.split("\t.byte\t7\n"))
            .map(|(index, text)| match text.split_once("encoding: ") {
                Some((_, list)) if !refused.contains(&(2 * index + 1)) => {
                    parse_bytes(list.lines().next().unwrap())
                        .map_or(Verdict::Relocatable, Verdict::Bytes)
                }
                _ => Verdict::Refused,
            })
            .collect();
        assert_eq!(verdicts.len(), lines.len());
        Some(verdicts)
    }

    /// We take 16-bit operands with or without `.l` and `.h`; LLVM has a mode for each.
    pub fn assemble(self, lines: &[&str]) -> Vec<Verdict> {
        let mut verdicts = self.assemble_in('+', lines);
        if self.target.generation() >= Generation::Gfx11 {
            let (places, again): (Vec<_>, Vec<_>) = verdicts
                .iter_mut()
                .zip(lines)
                .filter(|(verdict, _)| **verdict == Verdict::Refused)
                .map(|(v, line)| (v, *line))
                .unzip();
            places
                .into_iter()
                .zip(self.assemble_in('-', &again))
                .for_each(|(place, verdict)| *place = verdict);
        }
        verdicts
    }

    /// The text of each encoding that is exactly one instruction, of which LLVM has no complaint.
    pub fn disassemble(self, encodings: &[&[u8]]) -> Vec<Option<String>> {
        around_crashes(encodings, &None, &|encodings| self.try_disassemble(encodings))
    }

    fn try_disassemble(self, encodings: &[&[u8]]) -> Option<Vec<Option<String>>> {
        let line =
            |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:#x},")).collect::<String>();
        let input: String = encodings
            .iter()
            .map(|bytes| format!("[{}]\n[0x77,0x77,0x80,0xbf]\n", line(bytes)))
            .collect();
        let (out, warnings) = self.run('+', "-disassemble", &input)?;
        let invalid: HashSet<usize> = warnings
            .lines()
            .filter(|line| line.contains("invalid instruction encoding"))
            .filter_map(|line| line.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok())
            .collect();
        let texts: Vec<_> = (0..encodings.len())
            .zip(out.split("\ts_nop 0x7777\n"))
            .map(|(index, text)| {
                let text = text.trim_start_matches("\t.text\n").trim();
                let is_clean =
                    !text.is_empty() && !text.contains(['\n', ';']) && !text.contains("/*");
                (is_clean && !invalid.contains(&(2 * index + 1)))
                    .then(|| text.split_whitespace().collect::<Vec<_>>().join(" "))
            })
            .collect();
        assert_eq!(texts.len(), encodings.len());
        Some(texts)
    }
}
