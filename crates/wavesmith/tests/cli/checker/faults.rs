//! The faulty kernels in `tests/faults`, each beside its corrected twin.
//!
//! `// case KERNEL OPTIONS [on TARGETS]` starts one. The faulty kernel lacks the lines that end in
//! `// fix`, and its twin those with `// bug`. `finds RULE` marks the line of each side of the fault.

use super::{ARGUMENTS, read_source};
use crate::launch::Folder;
use crate::support::engines;

const TARGETS: &str = "gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201 gfx1250";

struct Case<'a> {
    launch: &'a str,
    targets: &'a str,
    rule: &'a str,
    lines: Vec<u64>,
}

fn cases<'a>(source: &'a str, targets: &'a str) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for (line, number) in source.lines().zip(1..) {
        if let Some(header) = line.strip_prefix("// case ") {
            let (launch, targets) = header.split_once(" on ").unwrap_or((header, targets));
            cases.push(Case { launch, targets, rule: "", lines: Vec::new() });
        } else if let (Some((_, rule)), Some(case)) = (line.split_once(" finds "), cases.last_mut())
        {
            case.rule = rule;
            case.lines.push(number);
        }
    }
    cases
}

/// Builds a file without the lines that have a mark or are for other targets, and returns what
/// `launch` is to be given.
fn build(folder: &Folder, name: &str, source: &str, mark: &str, target: &str) -> String {
    let mut is_wanted = true;
    let lines = source.lines().map(|line| {
        if line.starts_with("// case ") {
            is_wanted = line.split_once(" on ").is_none_or(|(_, targets)| targets.contains(target));
        }
        if is_wanted && !line.contains(mark) { line } else { "" }
    });
    folder.write(name, Vec::from_iter(lines).join("\n"));
    if name.ends_with(".s") {
        return format!("{name} --gpu {target}");
    }
    folder.compile(&folder.path(name), &format!("{target} -g"));
    "k.hsaco".into()
}

fn each_fault_is_found_and_no_twin_is_flagged(name: &str) {
    let source = &read_source(name);
    let own_targets = source.lines().next().and_then(|line| line.strip_prefix("// targets "));
    let (folder, targets) = (Folder::for_faults(), own_targets.unwrap_or(TARGETS));
    let (cases, mut failures) = (cases(source, targets), Vec::new());
    for (turn, target) in targets.split(' ').enumerate() {
        for (mark, is_faulty) in [("// fix", true), ("// bug", false)] {
            let file = build(&folder, name, source, mark, target);
            for (index, case) in cases.iter().enumerate().filter(|it| it.1.targets.contains(target))
            {
                // With more threads, a write that is under way gets the benefit of the doubt.
                let (engine, threads) =
                    (engines()[(turn + index) % engines().len()], if is_faulty { 1 } else { 2 });
                let options = format!("--engine {engine} --threads {threads}");
                let (outcome, found) =
                    folder.check(&format!("{file} {} {ARGUMENTS} {options}", case.launch));
                let is_the_fault = |(rule, lines): &super::Found| {
                    // The read that brought uninitialised data is not marked.
                    let lines =
                        &lines[..lines.len().min(if rule == "uninitialised" { 1 } else { 2 })];
                    rule == case.rule
                        && lines.iter().all(|line| case.lines.contains(line))
                        && case.lines.iter().all(|line| lines.contains(line))
                };
                let is_right = match is_faulty {
                    true => outcome.status.code() == Some(66) && found.iter().any(is_the_fault),
                    false => outcome.status.success() && found.is_empty(),
                };
                if !is_right {
                    let expected = if is_faulty {
                        format!("{} at {:?}", case.rule, case.lines)
                    } else {
                        "none".into()
                    };
                    failures.push(format!("on {target}, expected {expected}: {outcome}"));
                }
            }
        }
    }
    assert!(!cases.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! files {
    ($($name:ident.$extension:ident)*) => {$(
        #[test]
        fn $name() {
            each_fault_is_found_and_no_twin_is_flagged(stringify!($name.$extension));
        }
    )*};
}
files!(bounds.cl uninitialised.cl lds_races.cl global_races.cl cdna.s rdna.s gfx12.s gfx1250.s);
