//! The cases of `cases.txt`.

use wavesmith_semantics::{Mode, Reg};

use crate::rig::{DATA, Program, State};

/// Something that holds dwords.
enum Store {
    Register(Reg),
    Memory,
    Lds,
}

impl Store {
    fn parse(name: &str) -> Store {
        Store::Register(match name {
            "mem" => return Store::Memory,
            "lds" => return Store::Lds,
            "scc" => Reg::SCC,
            "vcc" => Reg::VCC,
            "exec" => Reg::EXEC,
            "m0" => Reg::M0,
            _ if name.starts_with('s') => Reg::sgpr(name[1..].parse().unwrap()),
            _ => Reg::vgpr(name[1..].parse().unwrap()),
        })
    }

    /// Writes a dword, and gives the old one.
    fn replace(&self, state: &mut State, at: usize, value: u32) -> u32 {
        let bytes = match *self {
            Store::Register(reg) => {
                return std::mem::replace(
                    &mut state.group.wave_mut(0).register_mut(reg)[at],
                    value,
                );
            }
            Store::Memory => &mut state.data[..],
            Store::Lds => state.group.lds_mut(),
        };
        u32::from_le_bytes(std::mem::replace(&mut bytes.as_chunks_mut().0[at], value.to_le_bytes()))
    }
}

fn hex(text: &str) -> u32 {
    u32::from_str_radix(text, 16).unwrap_or_else(|_| panic!("{text} is no dword"))
}

/// The store, places and values of `name@first=a,b`.
fn parse(assignment: &str) -> (Store, impl Iterator<Item = (usize, u32)>) {
    let (name, values) = assignment.split_once('=').unwrap();
    let (name, first) = name.split_once('@').unwrap_or((name, "0"));
    (Store::parse(name), (hex(first) as usize..).zip(values.split(',').map(hex)))
}

fn start(program: &Program, inputs: &[&str]) -> State {
    let mut state = program.start();
    state.set(Reg::vgpr(1), |lane| lane as u32);
    state.set(Reg::vgpr(2), |lane| lane as u32 + 0x100);
    state.set(Reg::vgpr(9), |_| 0xdead_beef);
    for (index, word) in (20..).zip([DATA as u32, 0, 0x20, 3 << 28]) {
        state.set(Reg::sgpr(index), |_| word);
    }
    for at in 0..0x100 {
        Store::Memory.replace(&mut state, at, 0x1000 + at as u32);
        Store::Lds.replace(&mut state, at, 0x2000 + at as u32);
    }
    for input in inputs {
        match input.split_once('=').unwrap() {
            ("mode", bits) => state.group.wave_mut(0).set_mode(Mode(hex(bits).into())),
            ("exec", bits) => state.group.wave_mut(0).set_exec(hex(bits).into()),
            (name, value) if name.starts_with('v') && name != "vcc" && !value.contains(',') => {
                state.set(Reg::vgpr(name[1..].parse().unwrap()), |_| hex(value));
            }
            _ => {
                let (store, values) = parse(input);
                values.for_each(|(at, value)| _ = store.replace(&mut state, at, value));
            }
        }
    }
    state
}

/// What is wrong with a case's results on one target.
fn mistakes(target: &str, inputs: &[&str], source: &str, results: &str) -> Vec<String> {
    let mut program = Program::new(target, source);
    let start = start(&program, inputs);
    match (program.try_run(&start), results.strip_prefix("fault=")) {
        (Ok(mut end), None) => {
            let mut found = Vec::new();
            for result in results.split(' ') {
                let (store, values) = parse(result);
                let actual = values.map(|(at, value)| (store.replace(&mut end, at, value), value));
                let (actual, expected): (Vec<_>, Vec<_>) = actual.unzip();
                found.extend(
                    (actual != expected).then(|| format!("{actual:x?} in place of {result}")),
                );
            }
            found
        }
        (Err(fault), Some(words))
            if fault.contains(&words.replace('_', " ")) || fault.contains(words) =>
        {
            Vec::new()
        }
        (outcome, _) => vec![outcome.err().unwrap_or("no fault".to_owned())],
    }
}

#[test]
fn instructions_do_what_the_manuals_say() {
    let mut found = Vec::new();
    let lines = (1..).zip(include_str!("cases.txt").lines());
    for (number, line) in lines.filter(|(_, line)| line.starts_with("gfx")) {
        let [setting, source, results] = line.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("line {number} needs three parts");
        };
        let (targets, inputs): (Vec<_>, Vec<_>) =
            setting.split(' ').partition(|word| word.starts_with("gfx"));
        for target in targets {
            let mistakes = mistakes(target, &inputs, source, results).into_iter();
            found
                .extend(mistakes.map(|mistake| format!("cases.txt:{number}, {target}: {mistake}")));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
