//! Random structured kernels full of index arithmetic, in specialised code and in plain code, against
//! the interpreter keeping every register. That needs no assumptions and no liveness.
//!
//! One thread runs the waves in the same order each time, so the kernels may race.

use std::num::NonZeroUsize;

use fastrand::Rng;
use wavesmith_machine::packet::Launch;
use wavesmith_machine::runtime::{Config, Runtime, Value};
use wavesmith_machine::{Device, EngineKind, Options, Precision};
use wavesmith_object::CodeObject;

/// The buffer lies across a 4 GiB line, so that some additions to its address carry.
const BUFFER: u64 = (0x7f01 << 32) - 0x2100;
const BUFFER_BYTES: usize = 0x4100;
const SCALAR_ARGUMENTS: usize = 6;

const CONSTANTS: [u32; 16] =
    [0, 1, 2, 3, 4, 7, 16, 31, 64, 100, 0x3ff, 0xffff_ffc0, 0x7fff_ffe0, 0xffff_fff0, !0, 1 << 31];

/// `V` is a vector register, `D` a pair of them, `I` an index, `S` a scalar, `K` a constant, `H` a
/// shift, `C` a comparison, `M` VCC and `W` its width. v20 to v23 are temporaries.
const STATEMENTS: [&str; 40] = [
    "v_mov_b32 V, I",
    "v_mov_b32 V, S",
    "v_mov_b32 V, K",
    "v_add_nc_u32 V, S, I",
    "v_add_nc_u32 V, K, V",
    "v_add_nc_u32 V, V, V",
    "v_sub_nc_u32 V, S, V",
    "v_sub_nc_u32 V, V, I",
    "v_lshl_add_u32 V, S, H, I",
    "v_lshl_or_b32 V, S, H, I",
    "v_lshlrev_b32 V, H, V",
    "v_lshrrev_b32 V, H, V",
    "v_ashrrev_i32 V, H, V",
    "v_and_b32 V, K, V",
    "v_or_b32 V, K, V",
    "v_xor_b32 V, V, V",
    "v_not_b32 V, V",
    "v_mul_lo_u32 V, V, S",
    "v_mul_hi_u32 V, V, K \n v_mul_hi_i32 V, V, K",
    "v_min_u32 V, S, V \n v_max_i32 V, K, V",
    "v_min_i32 V, K, V \n v_max_u32 V, S, V",
    "v_cmp_C M, S, V \n v_cndmask_b32 V, V, V, M",
    "v_cmp_C M, V, V \n v_cndmask_b32 V, 0, V, M",
    "v_add_co_u32 V, M, S, V \n v_add_co_ci_u32 V, M, 0, V, M",
    "v_mad_u64_u32 v[20:21], null, V, K, D \n v_mov_b32 V, v20 \n v_mov_b32 V, v21",
    "v_readfirstlane_b32 S, V",
    "v_mov_b32_dpp V, V row_shr:1 row_mask:0xf bank_mask:0xf",
    "s_add_u32 S, S, S \n s_addc_u32 S, S, K",
    "s_lshl_b32 S, s2, H",
    "s_mul_i32 s40, s12, s13 \n s_mul_hi_u32 s41, s12, s13 \n s_add_u32 s40, s40, S \n \
     s_addc_u32 s41, s41, S \n s_lshr_b64 s[40:41], s[40:41], 9 \n s_mov_b32 S, s40",
    "s_cmp_lt_u32 S, S \n s_cselect_W M, -1, 0 \n v_cndmask_b32 V, V, V, M",
    "v_lshlrev_b32 v20, H, V \n v_and_b32 v20, 0x7fc, v20 \n ds_write_b32 v20, V offset:8",
    "v_lshlrev_b32 v20, 3, V \n ds_write_b64 v20, D",
    "v_lshlrev_b32 v20, H, I \n v_and_b32 v20, -4, v20 \n ds_read_b32 V, v20 offset:4",
    "v_lshlrev_b32 v20, 4, V \n ds_read_b128 v[20:23], v20 \n v_xor_b32 V, v21, v23",
    "v_and_b32 v20, 0x3fff, V \n global_store_byte v20, V, s[4:5]",
    "v_lshlrev_b32 v20, 2, V \n v_and_b32 v20, 0x3ffc, v20 \n global_load_dword V, v20, s[4:5]",
    "v_and_b32 v20, 0x7ff, V \n P \n global_store_dwordx2 v[20:21], D, off offset:16",
    "v_and_b32 v20, 0x7ff, V \n P \n global_load_ushort V, v[20:21], off",
    "v_and_b32 v20, 0x3ff, I \n P \n global_load_dwordx4 v[20:23], v[20:21], off \n v_add_nc_u32 V, v20, v23",
];

/// `P`: turns the index in v20 into an address.
const POINTER: &str = "v_ashrrev_i32 v21, 31, v20 \n v_lshlrev_b64 v[20:21], 3, v[20:21] \n \
    v_add_co_u32 v20, M, s4, v20 \n v_add_co_ci_u32 v21, M, s5, v21, M";

/// `E` is EXEC, `B` a block, and `L`, `R`, `N` and `T` are a label, a mask and two counters
/// of this statement's own.
const STRUCTURES: [&str; 8] = [
    "v_cmp_C M, S, V \n s_and_saveexec_W R, M \n s_cbranch_execz L \n B \n L: s_or_W E, E, R",
    "v_cmp_C M, K, I \n s_and_saveexec_W R, M \n B \n s_or_W E, E, R",
    "v_cmp_C M, S, I \n s_and_saveexec_W R, M \n s_xor_W R, E, R \n s_cbranch_execz L \n B \n \
     L: s_or_saveexec_W R, R \n s_xor_W E, E, R \n s_cbranch_execz L_end \n B \n L_end: s_or_W E, E, R",
    "v_mov_b32 v20, S \n v_cmp_C M, S, v20 \n s_and_saveexec_W R, M \n s_xor_W R, E, R \n \
     s_cbranch_execz L \n B \n L: s_andn2_saveexec_W R, R \n s_cbranch_execz L_end \n B \n \
     L_end: s_or_W E, E, R",
    "s_cmp_lt_u32 S, S \n s_cselect_W R, -1, 0 \n s_cbranch_scc0 L \n B \n L: \n \
     s_andn2_W M, E, R \n s_cbranch_vccnz L_end \n B \n L_end:",
    "s_mov_b32 N, 0 \n L: B \n s_add_u32 N, N, 1 \n s_cmp_lt_u32 N, 3 \n s_cbranch_scc1 L",
    "s_mov_b32 N, 0 \n L: B \n s_barrier \n s_add_u32 N, N, 1 \n s_cmp_lt_u32 N, 3 \n s_cbranch_scc1 L",
    "s_and_b32 N, S, 0x7f \n v_mov_b32 T, v0 \n s_mov_W R, 0 \n L: B \n v_add_nc_u32 T, 48, T \n \
     v_cmp_le_u32 M, N, T \n s_or_W R, M, R \n s_andn2_W E, E, R \n s_cbranch_execnz L \n s_or_W E, E, R",
];

struct Writer {
    rng: Rng,
    is_wide: bool,
    vectors: usize,
    labels: usize,
}

impl Writer {
    fn fill(&mut self, pattern: &str, depth: usize) -> String {
        self.labels += 1;
        let (label, is_wide) = (self.labels, self.is_wide);
        let mask = |first: usize| match is_wide {
            true => format!("s[{first}:{}]", first + 1),
            false => format!("s{first}"),
        };
        let piece = |letter: char| match letter {
            'V' => format!("v{}", 4 + self.rng.usize(..self.vectors)),
            'D' => format!("v[{}:{}]", 3 + self.vectors, 4 + self.vectors),
            'I' => format!("v{}", self.rng.usize(..3)),
            'S' => format!("s{}", 8 + self.rng.usize(..8)),
            'K' => format!("{:#x}", self.rng.choice(CONSTANTS).unwrap()),
            'H' => self.rng.choice([1, 2, 3, 5, 6, 8, 26, 31]).unwrap().to_string(),
            'C' => {
                let all = ["lt_u32", "gt_u32", "ge_u32", "le_i32", "gt_i32", "eq_u32", "ne_u32"];
                self.rng.choice(all).unwrap().to_owned()
            }
            'M' => if is_wide { "vcc" } else { "vcc_lo" }.to_owned(),
            'E' => if is_wide { "exec" } else { "exec_lo" }.to_owned(),
            'W' => if is_wide { "b64" } else { "b32" }.to_owned(),
            'P' => self.fill(POINTER, depth),
            'B' => self.block(depth + 1),
            'L' => format!("label{label}"),
            'R' => mask(20 + 2 * depth),
            'N' => format!("s{}", 30 + depth),
            'T' => format!("v{}", 24 + depth),
            other => other.to_string(),
        };
        pattern.chars().map(piece).collect()
    }

    fn block(&mut self, depth: usize) -> String {
        let statement = |_| {
            let is_nested = depth < 3 && self.rng.usize(..4 + 2 * depth) == 0;
            let patterns = if is_nested { &STRUCTURES[..] } else { &STATEMENTS };
            let pattern = self.rng.choice(patterns).unwrap();
            self.fill(pattern, depth) + "\n"
        };
        (0..if depth == 0 { 16 } else { 4 }).map(statement).collect()
    }

    /// v0 and v1 are the work-item's ids, and v2 its place in the grid. A few registers are stored at
    /// the end, and the others end up dead.
    fn kernel(&mut self) -> String {
        let mut text = String::from(
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1030\" \n .text \n .globl k \n .p2align 8 \n k: \n\
             s_load_dwordx2 s[4:5], s[0:1], 0 \n s_load_dwordx4 s[8:11], s[0:1], 8 \n\
             s_load_dwordx2 s[12:13], s[0:1], 24 \n s_lshl_b32 s14, s2, 6 \n s_mov_b32 s15, s2 \n\
             v_lshl_add_u32 v2, v1, 4, v0 \n v_lshl_add_u32 v2, s2, 8, v2 \n",
        );
        for vector in 4..=4 + self.vectors {
            text += &self.fill(&format!("v_add_nc_u32 v{vector}, S, I \n"), 0);
        }
        text += &self.block(0);
        text += &self.fill("v_mad_u32_u24 v20, V, 33, V \n v_add_nc_u32 v20, S, v20 \n", 0);
        text + &format!(
            "v_lshlrev_b32 v21, 2, v2 \n global_store_dword v21, v20, s[4:5] \n s_endpgm \n\
             .rodata \n .p2align 6 \n .amdhsa_kernel k \n .amdhsa_next_free_vgpr 32 \n\
             .amdhsa_next_free_sgpr 48 \n .amdhsa_user_sgpr_kernarg_segment_ptr 1 \n\
             .amdhsa_kernarg_size 32 \n .amdhsa_system_vgpr_workitem_id 1 \n\
             .amdhsa_group_segment_fixed_size 3000 \n .amdhsa_wavefront_size32 {} \n .end_amdhsa_kernel \n",
            u8::from(!self.is_wide),
        )
    }
}

/// The buffer after each of some launches. Most repeat the arguments of the one before.
fn outcomes(object: &[u8], options: Options, mut rng: Rng) -> Vec<Vec<u8>> {
    let object = CodeObject::parse(object).unwrap();
    let options = Options { threads: NonZeroUsize::new(1), ..options };
    let mut runtime = Runtime::stepped(Device::for_target(object.target()), &options).unwrap();
    let (module, mut bytes) = (runtime.load(&object).unwrap(), vec![0; BUFFER_BYTES]);
    let _buffer = runtime.space().allocate(BUFFER, BUFFER_BYTES as u64, true).unwrap();
    rng.fill(&mut bytes);
    runtime.space().write(BUFFER, &bytes).unwrap();
    let block = rng.choice([[64, 1, 1], [128, 1, 1], [16, 8, 1], [100, 1, 1], [12, 7, 1]]).unwrap();
    let launch = runtime
        .prepare(&module, "k", &Config::new([7, 1, 1], block), &[Value::Bytes(vec![0; 32])])
        .unwrap();
    let launch_once = |round: usize| {
        if round.is_multiple_of(3) {
            let scalar =
                |_| if rng.bool() { rng.u32(..2000) } else { rng.choice(CONSTANTS).unwrap() };
            let scalars = (0..SCALAR_ARGUMENTS).map(scalar).flat_map(u32::to_le_bytes);
            let arguments = Vec::from_iter(BUFFER.to_le_bytes().into_iter().chain(scalars));
            runtime.space().write(launch.kernarg, &arguments).unwrap();
        }
        runtime.run(&launch, None).unwrap();
        runtime.space().read(BUFFER, &mut bytes).unwrap();
        bytes.clone()
    };
    (0..5).map(launch_once).collect()
}

/// `WAVESMITH_EFFORT` multiplies the number of kernels.
#[test]
fn specialised_code_does_what_the_interpreter_does() {
    let effort = std::env::var("WAVESMITH_EFFORT").map_or(1, |factor| factor.parse().unwrap());
    let engines = [EngineKind::Auto, EngineKind::Avx2, EngineKind::Avx512];
    for seed in 0..100 * effort {
        let mut rng = Rng::with_seed(seed);
        let (is_wide, vectors) = (rng.bool(), rng.choice([2, 4, 12]).unwrap());
        let source = Writer { rng: rng.fork(), is_wide, vectors, labels: 0 }.kernel();
        let object = wavesmith_asm::assemble(&source, &Default::default())
            .unwrap_or_else(|error| panic!("{error}"))
            .object;
        let (engine, precision) = (EngineKind::Interpreter, Precision::Exact);
        let expected =
            outcomes(&object, Options { engine, precision, ..Options::default() }, rng.clone());
        let engine =
            Some(engines[seed as usize % 3]).filter(|it| it.is_available()).unwrap_or_default();
        for specialise_after in [None, Some(0), Some(1)] {
            let options = Options { engine, specialise_after, ..Options::default() };
            let found = outcomes(&object, options, rng.clone());
            assert!(
                found == expected,
                "seed {seed}, {engine}, after {specialise_after:?}:\n{source}"
            );
        }
    }
}

const GFX942_DESCRIPTOR: &str = ".rodata
    .p2align 6
    .amdhsa_kernel k
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 8
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .end_amdhsa_kernel";

/// Runs workgroups of one wave whose argument is the buffer, and gives its first bytes.
fn run_on_buffer<const N: usize>(source: &str, options: &Options, groups: u32) -> [u8; N] {
    let object = wavesmith_asm::assemble(source, &Default::default()).unwrap().object;
    let object = CodeObject::parse(&object).unwrap();
    let mut runtime = Runtime::stepped(Device::for_target(object.target()), options).unwrap();
    let module = runtime.load(&object).unwrap();
    let _buffer = runtime.space().allocate(BUFFER, BUFFER_BYTES as u64, true).unwrap();
    let config = Config::new([groups, 1, 1], [64, 1, 1]);
    let arguments = [Value::Bytes(BUFFER.to_le_bytes().into())];
    let launch = runtime.prepare(&module, "k", &config, &arguments).unwrap();
    runtime.run(&launch, None).unwrap();
    runtime.space().read_array(BUFFER).unwrap()
}

#[test]
fn a_store_obeys_a_mask_that_comes_from_an_earlier_region() {
    const GROUPS: usize = 256;
    let source = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_load_dwordx2 s[4:5], s[0:1], 0
           s_lshl_b32 s3, s2, 2
           s_waitcnt lgkmcnt(0)
           s_add_u32 s4, s4, s3
           s_bitcmp0_b32 s2, 0
           s_barrier
           v_mov_b32 v1, 0
           v_mov_b32 v2, 7
           s_cselect_b64 exec, -1, 0
           global_store_dword v1, v2, s[4:5]
           s_endpgm
        {GFX942_DESCRIPTOR}"
    );
    for specialise_after in [None, Some(0)] {
        let options = Options { specialise_after, ..Options::default() };
        let found: [u8; 4 * GROUPS] = run_on_buffer(&source, &options, GROUPS as u32);
        assert_eq!(found[..], [7, 0, 0, 0, 0, 0, 0, 0].repeat(GROUPS / 2));
    }
}

/// Most strips are adjacent dwords. The others wrap round, or only start and end like adjacent ones.
#[test]
fn scattered_accesses_tell_adjacent_lanes_from_others() {
    const TURNS: u32 = 200_000;
    let source = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_load_dwordx2 s[4:5], s[0:1], 0
           s_mov_b32 s2, 0
           v_mov_b32 v4, v0
           s_waitcnt lgkmcnt(0)
        turn:
           v_add_u32 v1, 1, v0
           v_and_b32 v1, 2, v1
           s_bfe_u32 s3, s2, 0x10003
           v_mul_u32_u24 v1, s3, v1
           v_lshrrev_b32 v2, 1, v1
           v_or_b32 v1, v1, v2
           v_xor_b32 v1, v1, v0
           v_add_lshl_u32 v1, s2, v1, 2
           v_and_b32 v1, 0x3fc, v1
           global_load_dword v2, v1, s[4:5]
           s_waitcnt vmcnt(0)
           v_lshl_add_u32 v4, v4, 1, v2
           global_store_dword v1, v4, s[4:5]
           s_add_u32 s2, s2, 1
           s_cmp_lt_u32 s2, {TURNS}
           s_cbranch_scc1 turn
           s_endpgm
        {GFX942_DESCRIPTOR}"
    );
    let (mut ring, mut sums) = ([0u32; 256], Vec::from_iter(0..64u32));
    for turn in 0..TURNS as usize {
        for (lane, sum) in sums.iter_mut().enumerate() {
            let is_swapped = turn & 8 != 0 && matches!(lane % 4, 1 | 2);
            let place = &mut ring[(turn + if is_swapped { lane ^ 3 } else { lane }) % 256];
            *sum = (*sum << 1).wrapping_add(*place);
            *place = *sum;
        }
    }
    for engine in [EngineKind::Auto, EngineKind::Avx2] {
        let found: [u8; 1024] =
            run_on_buffer(&source, &Options { engine, ..Options::default() }, 1);
        assert_eq!(found[..], ring.map(u32::to_le_bytes).concat(), "{engine}");
    }
}

/// Each wave jumps into the same long run of additions at a place of its own.
#[test]
fn unrolled_code_with_many_ways_in() {
    const STEPS: usize = 6000;
    let source = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_load_dwordx2 s[4:5], s[0:1], 0
           v_mov_b32 v1, 0
           v_lshlrev_b32 v2, 2, s2
           s_mul_i32 s3, s2, 4 * 19
           s_add_u32 s3, s3, 12
           s_waitcnt lgkmcnt(0)
           s_getpc_b64 s[6:7]
           s_add_u32 s6, s6, s3
           s_addc_u32 s7, s7, 0
           s_setpc_b64 s[6:7]
           .rept {STEPS}
           v_add_u32 v1, 1, v1
           .endr
           global_store_dword v2, v1, s[4:5]
           s_endpgm
        {GFX942_DESCRIPTOR}"
    );
    let found: [u8; 4 * 256] = run_on_buffer(&source, &Options::default(), 256);
    let expected = (0..256).flat_map(|group| (STEPS as u32 - 19 * group).to_le_bytes());
    assert_eq!(found[..], Vec::from_iter(expected));
}

/// Waves sleep long enough to yield in each of many loops, and so come back in at each.
#[test]
fn unrolled_loops_that_all_yield() {
    let source = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_load_dwordx2 s[4:5], s[0:1], 0
           v_mov_b32 v1, s2
           v_lshlrev_b32 v2, 2, s2
           s_waitcnt lgkmcnt(0)
           .rept 100
           s_mov_b32 s3, 0
        1: s_sleep 1
           v_mad_u32_u24 v1, v1, 3, s3
           s_add_u32 s3, s3, 1
           s_cmp_lt_u32 s3, 50
           s_cbranch_scc1 1b
           .endr
           global_store_dword v2, v1, s[4:5]
           s_endpgm
        {GFX942_DESCRIPTOR}"
    );
    let step = |sum: u32, turn: u32| (sum & 0xff_ffff) * 3 + turn % 50;
    let expected = (0..64).flat_map(|group| (0..5000).fold(group, step).to_le_bytes());
    let expected = Vec::from_iter(expected);
    for specialise_after in [None, Some(0)] {
        let options = Options { specialise_after, ..Options::default() };
        assert_eq!(run_on_buffer::<256>(&source, &options, 64)[..], expected);
    }
}

/// The lanes straddle each of more bounds than may be doubted, but only in a few rounds. They do so
/// after a branch, with registers to write back and with some lanes off.
#[test]
fn a_loop_round_a_barrier_belies_every_assumption_in_turn() {
    const GROUPS: u32 = 300;
    let bounds = (100..=1200u32).step_by(100);
    let comparisons = String::from_iter(bounds.clone().map(|bound| {
        format!(
            "v_cmp_gt_u32 vcc, {bound}, v2
             v_cndmask_b32 v3, 1, v2, vcc
             v_mad_u32_u24 v1, v1, 3, v3\n"
        )
    }));
    let source = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_load_dwordx2 s[4:5], s[0:1], 0
           s_mov_b32 s3, 0
           v_mov_b32 v1, 0
        round:
           s_barrier
           v_add_u32 v2, s3, v0
           s_add_u32 s3, s3, 7
           v_add_u32 v1, 5, v1
           s_bitcmp0_b32 s3, 0
           s_cbranch_scc1 next
           s_mov_b32 exec_hi, 0xffff
           {comparisons}
           s_mov_b32 exec_hi, -1
        next:
           s_cmp_lt_u32 s3, 1400
           s_cbranch_scc1 round
           v_lshlrev_b32 v2, 2, v0
           s_waitcnt lgkmcnt(0)
           global_atomic_add v2, v1, s[4:5]
           s_endpgm
        {GFX942_DESCRIPTOR}"
    );
    let sum = |lane: u32| {
        (0..200).fold(0u32, |sum, round| {
            let (place, is_active) = (lane + 7 * round, round % 2 == 0 && lane < 48);
            let terms = bounds.clone().map(|bound| if place < bound { place } else { 1 });
            terms.filter(|_| is_active).fold(sum + 5, |sum, term| (sum & 0xff_ffff) * 3 + term)
        })
    };
    let expected = (0..64).flat_map(|lane| sum(lane).wrapping_mul(GROUPS).to_le_bytes());
    let options = Options { specialise_after: Some(0), ..Options::default() };
    assert_eq!(run_on_buffer::<256>(&source, &options, GROUPS)[..], Vec::from_iter(expected));
}

/// HIP frees a graph's arguments with the graph, and the next graph's get the same address.
#[test]
fn arguments_come_from_the_memory_that_is_mapped_now() {
    let object =
        wavesmith_asm::assemble(include_str!("../../../examples/saxpy.s"), &Default::default());
    let object = object.unwrap().object;
    let object = CodeObject::parse(&object).unwrap();
    let options = Options { specialise_after: Some(0), ..Options::default() };
    let mut runtime = Runtime::stepped(Device::for_target(object.target()), &options).unwrap();
    let module = runtime.load(&object).unwrap();
    let ones = 1f32.to_le_bytes().repeat(256);
    let [y, x] = [(); 2].map(|()| runtime.upload(&ones).unwrap());
    for factor in [1f32, 2.0, 4.0] {
        let values =
            [Value::pointer(y), Value::pointer(x), Value::Float(factor.to_le_bytes().into())];
        let config = Config::new([1; 3], [256, 1, 1]);
        let launch = runtime.prepare(&module, "saxpy", &config, &values).unwrap();
        let bytes: [u8; 20] = runtime.space().read_array(launch.kernarg).unwrap();
        runtime.allocate_at(BUFFER, 64).unwrap();
        runtime.space().write(BUFFER, &bytes).unwrap();
        runtime.run(&Launch { kernarg: BUFFER, ..launch }, None).unwrap();
    }
    assert_eq!(f32::from_bits(runtime.space().load_u32(y).unwrap()), 8.0);
}
