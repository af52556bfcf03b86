//! Control flow, liveness and VGPR banks, on code that LLVM assembles.

use std::io::Write;
use std::process::{Command, Stdio};

use wavesmith_analysis::{Banks, Destination, Graph, Liveness, RegisterSet, VgprBanks};
use wavesmith_isa::{Instruction, Register, RegisterFile, Target, decode};

struct Code {
    instructions: Vec<Instruction>,
    graph: Graph,
    banks: VgprBanks,
}

impl Code {
    /// `source` has one-dword instructions between a branch and its destination.
    fn new(target: &str, source: &str) -> Self {
        let mut llvm = Command::new("llvm-mc-22")
            .args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", &format!("-mcpu={target}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("llvm-mc-22 is installed");
        llvm.stdin.take().unwrap().write_all(source.replace('|', "\n").as_bytes()).unwrap();
        let output = llvm.wait_with_output().unwrap();
        assert!(output.status.success());
        let target: Target = target.parse().unwrap();
        let instructions: Vec<Instruction> = String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'))
            .map(|bytes| {
                let byte = |text: &str| u8::from_str_radix(&text[2..], 16).unwrap();
                let bytes: Vec<u8> = bytes.split(',').map(byte).collect();
                decode(target, target.default_wave_size(), &bytes).unwrap()
            })
            .collect();
        let graph = Graph::new(&instructions, [0], |at| match instructions[at].branch_offset() {
            Some(bytes) => Destination::Inside((at as i64 + bytes / 4) as usize),
            None => Destination::Unknown,
        });
        let banks = VgprBanks::new(&instructions, &graph, Banks::ZERO, Banks::UNKNOWN);
        Self { instructions, graph, banks }
    }

    fn live_at_start(&self) -> RegisterSet {
        let Self { instructions, graph, banks } = self;
        Liveness::new(instructions, graph, banks).walk_back(
            instructions,
            graph,
            banks,
            0,
            |_, _| (),
        )
    }
}

#[test]
fn loops_and_dead_code_on_every_generation() {
    for target in ["gfx908", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1201", "gfx1250"] {
        let source = "s_mov_b32 s0, 0 | s_add_i32 s0, s0, s1 | s_cbranch_scc1 -2
                      s_mov_b32 s2, s3 | s_endpgm | s_mov_b32 s2, s4";
        let code = Code::new(target, source);
        let blocks = code.graph.blocks();
        let successors: Vec<_> = blocks.iter().map(|block| block.successors()).collect();
        assert_eq!(successors, [&[1][..], &[2, 1], &[], &[]]);
        assert_eq!(code.graph.predecessors(1), [0, 1]);
        assert_eq!(code.graph.order(), [0, 1, 2, 3]);
        assert!(code.graph.is_reachable(4) && !code.graph.is_reachable(5));
        assert!(code.live_at_start().indices(RegisterFile::Sgpr).eq([1, 3]));
    }
}

#[test]
fn a_vector_write_ends_a_life_only_under_the_same_exec() {
    let is_live = |before: &str| {
        let code = Code::new("gfx1250", &format!("{before} | v_mov_b32 v0, v1 | s_endpgm"));
        code.live_at_start().overlaps(Register::new(RegisterFile::Vgpr, 1, 1))
    };
    assert!(!is_live("v_mov_b32 v1, 0"));
    assert!(!is_live("v_mov_b32 v1, 0 | s_mov_b32 exec_lo, s0"));
    assert!(is_live("s_mov_b32 exec_lo, s0 | v_mov_b32 v1, 0"));
    assert!(is_live("s_branch 0 | s_mov_b32 exec_lo, s0 | s_branch 0 | v_mov_b32 v1, 0"));
    assert!(is_live("v_mov_b32 v1, v2 row_shl:1"));
    assert!(is_live("s_set_vgpr_msb 0x40 | v_mov_b32 v1, 0 | s_set_vgpr_msb 0x4000"));
    assert!(is_live("s_swap_pc_i64 s[30:31], s[0:1] | v_mov_b32 v1, 0"));
}

#[test]
fn banks_are_known_where_all_paths_agree() {
    let at_end = |source: &str| {
        let code = Code::new("gfx1250", &format!("{source} | s_endpgm"));
        code.banks.before(code.instructions.len() - 1)
    };
    assert_eq!(at_end("s_set_vgpr_msb 0x41").get(), Some(0x41));
    assert_eq!(at_end("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE), 0x1000").get(), Some(0x40));
    assert_eq!(at_end("s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0"), Banks::UNKNOWN);
    assert_eq!(at_end("s_branch 1 | s_set_vgpr_msb 1"), Banks::ZERO);
    assert_eq!(at_end("s_call_i64 s[30:31], 9"), Banks::UNKNOWN);
    let split = at_end("s_cbranch_scc0 1 | s_set_vgpr_msb 1");
    assert_eq!((split.get(), split.of_operand(0), split.of_operand(1)), (None, None, Some(0)));
    let jumped = at_end("s_set_vgpr_msb 1 | s_set_pc_i64 s[0:1] | s_set_vgpr_msb 0x100");
    assert_eq!(jumped.get(), None);
}
