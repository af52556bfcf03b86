//! LLVM's own MC tests. `docs/assembler.md` says how to run this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use wavesmith_asm::{Parser, print};
use wavesmith_isa::{Generation, Target, decode};

use crate::oracle::{Llvm, Verdict, bytes_of, parse_bytes};

struct TestFile {
    text: String,
    /// The command lines that run it.
    runs: Vec<String>,
}

impl TestFile {
    fn all(directory: &Path) -> Vec<Self> {
        let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let texts = paths.filter_map(|path| std::fs::read_to_string(path).ok());
        let runs = |text: &str| {
            text.lines().filter(|line| line.contains("RUN:")).map(String::from).collect()
        };
        texts.map(|text| Self { runs: runs(&text), text }).collect()
    }

    /// Few files name some targets, so each is tried on all the files of its generation.
    fn is_for(&self, target: Target) -> bool {
        let names: &[_] = match target.generation() {
            Generation::Gfx9 => &["=gfx9", "=tonga", "=fiji", "=gfx8"],
            Generation::Gfx10 => &["=gfx10"],
            Generation::Gfx11 => &["=gfx11"],
            Generation::Gfx12 | Generation::Gfx1250 => &["=gfx12"],
        };
        self.runs.iter().any(|run| names.iter().any(|name| run.contains(name)))
    }

    fn expects_errors(&self) -> bool {
        self.runs.iter().any(|run| run.contains("not llvm-mc"))
    }

    fn instructions(&self) -> impl Iterator<Item = &str> {
        let lines = self
            .text
            .lines()
            .map(|line| line.split("//").next().unwrap().split(';').next().unwrap().trim());
        lines.filter(|line| {
            let mnemonic = line.split_whitespace().next().unwrap_or_default();
            let is_name =
                mnemonic.starts_with(char::is_alphabetic) && !mnemonic.contains([':', '=']);
            is_name
                && !line.contains(['=', '\\', '\''])
                && !line.contains("/*")
                && line.matches('"').count() % 2 == 0
        })
    }

    fn encodings(&self) -> impl Iterator<Item = Vec<u8>> {
        self.text
            .lines()
            .filter_map(|line| parse_bytes(line.split('#').next()?))
            .filter(|bytes| !bytes.is_empty())
    }
}

/// How many cases there were of each kind, and how many of them we got right.
#[derive(Default)]
struct Score(BTreeMap<&'static str, (u32, u32)>);

impl Score {
    fn add(
        &mut self,
        kind: &'static str,
        llvm: Llvm,
        is_right: bool,
        case: impl FnOnce() -> String,
    ) {
        let (right, all) = self.0.entry(kind).or_default();
        *right += u32::from(is_right);
        *all += 1;
        if !is_right {
            println!("{kind} {} wave{}: {}", llvm.target, llvm.wave_size.lanes(), case());
        }
    }

    fn rate(&self, kind: &str) -> f64 {
        f64::from(self.0[kind].0) / f64::from(self.0[kind].1)
    }
}

fn check_text(score: &mut Score, kind: &'static str, llvm: Llvm, encodings: &BTreeSet<Vec<u8>>) {
    let encodings: Vec<_> = encodings.iter().map(Vec::as_slice).collect();
    for (bytes, theirs) in encodings.iter().zip(llvm.disassemble(&encodings)) {
        let Some(theirs) = theirs else { continue };
        let ours =
            decode(llvm.target, llvm.wave_size, bytes).map(|instruction| print(&instruction));
        score.add(kind, llvm, ours.as_ref() == Ok(&theirs), || {
            format!("`{theirs}` from {bytes:02x?} gave {ours:?}")
        });
    }
}

#[test]
#[ignore = "needs LLVM's source, and minutes"]
fn llvm_mc_tests() {
    let tests =
        PathBuf::from(std::env::var_os("LLVM_MC_TESTS").expect("LLVM_MC_TESTS names llvm/test/MC"));
    let sources = TestFile::all(&tests.join("AMDGPU"));
    let dumps = TestFile::all(&tests.join("Disassembler/AMDGPU"));
    let only = std::env::var("WAVESMITH_TARGETS").ok();
    let mut is_good = true;
    for target in crate::targets()
        .filter(|target| only.as_ref().is_none_or(|only| only.contains(target.name())))
    {
        let files = || sources.iter().filter(|file| file.is_for(target));
        let lines =
            Vec::from_iter(files().flat_map(TestFile::instructions).collect::<BTreeSet<_>>());
        let in_error_tests: BTreeSet<_> =
            files().filter(|file| file.expects_errors()).flat_map(TestFile::instructions).collect();
        let dumped =
            dumps.iter().filter(|file| file.is_for(target)).flat_map(TestFile::encodings).collect();
        let (mut score, mut parser) = (Score::default(), Parser::new(target));
        for llvm in Llvm::modes(target) {
            let mut assembled = BTreeSet::new();
            for (line, verdict) in lines.iter().zip(llvm.assemble(&lines)) {
                let ours =
                    parser.parse(line, llvm.wave_size).map(|instruction| bytes_of(&instruction));
                match verdict {
                    Verdict::Bytes(bytes) => {
                        score.add("bytes", llvm, ours.as_ref() == Ok(&bytes), || {
                            format!("`{line}` is {bytes:02x?}, not {ours:02x?}")
                        });
                        assembled.insert(bytes);
                    }
                    Verdict::Refused if in_error_tests.contains(line) => {
                        score.add("refused", llvm, ours.is_err(), || format!("`{line}`"))
                    }
                    _ => {}
                }
            }
            check_text(&mut score, "text", llvm, &assembled);
            check_text(&mut score, "dumps", llvm, &dumped);
        }
        println!("SCORE {target} {:?}", score.0);
        is_good &= score.rate("bytes") > 0.999
            && score.rate("text") > 0.999
            && score.rate("refused") > 0.95;
    }
    assert!(is_good);
}
