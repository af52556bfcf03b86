//! Random programs that jump anywhere, against the same programs run one instruction at a time.
//!
//! Stepping needs no analysis, so it judges what regions add: liveness, SSA form, irreducible loops,
//! register allocation across blocks, and leaving and resuming in the middle of a loop.

use fastrand::Rng;
use wavesmith_engine::{EngineKind, Precision, WaveStatus};
use wavesmith_isa::WaveSize;
use wavesmith_semantics::Reg;

use crate::rig::{DATA, Rig, State, assemble, context, effort, engines};

/// Counts down the backward branches that a program may still take.
const FUEL: usize = 90;
/// Holds each lane's own place in LDS.
const PLACE: usize = 100;

/// Brings each line of a program to sixteen bytes, so that branches can count lines.
const PADDING: &str = "s_nop 0 \n s_nop 0";

struct Writer {
    rng: Rng,
    is_wide: bool,
    multiplies: bool,
    vectors: usize,
    scalars: usize,
}

impl Writer {
    /// Fills in a pattern: `V` and `S` are registers, `D` a double, `M` a mask, `E` is EXEC, and
    /// `W` the width of a mask. `F` is a factor, and `A` any accumulator; `C` is the same throughout.
    fn fill(&mut self, pattern: &str) -> String {
        let exec = if self.is_wide { "exec" } else { "exec_lo" };
        let accumulator = |index: usize| {
            format!("v[{}:{}]", 8 * index, 8 * index + if self.is_wide { 3 } else { 7 })
        };
        let chained = accumulator(self.rng.usize(..2));
        let piece = |letter: char| {
            let (vector, scalar) = (self.rng.usize(..self.vectors), self.rng.usize(..self.scalars));
            match letter {
                'V' => format!("v{vector}"),
                'S' => format!("s{scalar}"),
                'D' => format!("v[{vector}:{}]", vector + 1),
                'M' if scalar == 0 => if self.is_wide { "vcc" } else { "vcc_lo" }.to_owned(),
                'M' if self.is_wide => format!("s[{}:{}]", scalar & !1, scalar | 1),
                'M' => format!("s{scalar}"),
                'E' => exec.to_owned(),
                'W' => if self.is_wide { "b64" } else { "b32" }.to_owned(),
                'F' => format!("v[{}:{}]", vector | 1, (vector | 1) + 3),
                'A' => accumulator(vector % 4),
                'C' => chained.clone(),
                'P' => format!("v{PLACE}"),
                'O' => (256 * self.rng.usize(..4)).to_string(),
                other => other.to_string(),
            }
        };
        pattern.chars().map(piece).collect()
    }

    /// Eight bytes of code that go on to the next.
    fn statement(&mut self) -> String {
        const PATTERNS: [&str; 24] = [
            "v_add_nc_u32_e64 V, V, S",
            "v_add3_u32 V, V, V, 7",
            "v_xor_b32_e64 V, V, V",
            "v_mul_lo_u32 V, V, V",
            "v_mov_b32_e64 V, S",
            "v_cndmask_b32_e64 V, V, V, M",
            "v_add_co_u32 V, M, V, V",
            "v_cmp_lt_u32_e64 M, V, V",
            "v_cmp_gt_i32_e64 M, V, S",
            "v_add_f64 D, D, -D",
            "v_cvt_f64_i32_e64 D, V",
            "v_readlane_b32 S, V, 5",
            "ds_write_b32 P, V offset:O",
            "ds_read_b32 V, P offset:O",
            "s_add_u32 S, S, S \n s_addc_u32 S, S, 3",
            "s_cselect_W M, -1, 0 \n s_cmp_lt_u32 S, S",
            "s_and_W M, M, M \n s_mov_b32 S, -1",
            "s_or_W M, M, M \n s_xor_W M, E, M",
            "s_and_saveexec_W M, M \n s_nop 0",
            "s_andn2_W E, E, M \n s_mov_W M, E",
            "s_or_W E, E, M \n s_nop 0",
            "s_mov_W E, -1 \n s_nop 0",
            "s_mov_W M, E \n s_bcnt1_i32_W S, M",
            "s_barrier \n s_nop 0",
        ];
        // Accumulators are updated in place only where little else touches them.
        const AMONG_PRODUCTS: [&str; 10] = [
            "v_wmma_i32_16x16x16_iu8 C, F, F, C",
            "v_wmma_i32_16x16x16_iu8 C, v[32:35], F, C",
            "v_wmma_i32_16x16x16_iu8 C, v[32:35], v[36:39], C",
            "v_wmma_i32_16x16x16_iu8 C, v[36:39], v[36:39], C",
            "v_wmma_i32_16x16x16_iu8 A, v[32:35], v[36:39], A",
            "v_wmma_i32_16x16x16_iu8 A, F, v[32:35], 1",
            "v_add3_u32 V, V, V, 7",
            "v_swap_b32 V, V \n s_cmp_lt_u32 S, S",
            "s_barrier \n s_cmp_lt_u32 S, S",
            "s_barrier \n s_nop 0",
        ];
        let is_among_products = self.multiplies && self.rng.usize(..20) != 0;
        let pattern = *self
            .rng
            .choice(if is_among_products { &AMONG_PRODUCTS[..] } else { &PATTERNS })
            .unwrap();
        self.fill(pattern)
    }

    /// Statements, and then stores of some registers to LDS. The others end up dead.
    fn program(&mut self, length: usize) -> String {
        let (mut lines, rarity) = (Vec::new(), self.rng.usize(2..20));
        while lines.len() < length {
            if self.rng.usize(..rarity) != 0 {
                lines.push(format!("{} \n {PADDING}", self.statement()));
                continue;
            }
            let here = lines.len();
            let target = self.rng.usize(here.saturating_sub(40)..=(here + 30).min(length));
            let condition =
                self.rng.choice(["scc0", "scc1", "vccz", "vccnz", "execz", "execnz"]).unwrap();
            let distance = |to: usize| 4 * (to as i32 - here as i32 - 1);
            let fuel = match target <= here {
                true => format!(
                    "s_sub_u32 s{FUEL}, s{FUEL}, 1 \n s_cbranch_scc1 {}",
                    distance(length) + 2
                ),
                false => PADDING.to_owned(),
            };
            lines.push(format!("{fuel} \n s_nop 0 \n s_cbranch_{condition} {}", distance(target)));
        }
        lines.push(self.fill("s_mov_W E, -1"));
        for slot in 4..4 + self.rng.usize(1..20) {
            let copy = if self.rng.bool() { "V" } else { "S" };
            lines.push(self.fill(&format!(
                "v_mov_b32 v99, {copy} \n ds_write_b32 P, v99 offset:{}",
                256 * slot
            )));
        }
        lines.join("\n") + "\ns_endpgm\n"
    }
}

#[test]
fn regions_do_what_single_steps_do() {
    compare_with_single_steps("gfx1030", false);
}

#[test]
fn chains_of_matrix_products_do_what_single_steps_do() {
    compare_with_single_steps("gfx1100", true);
}

fn compare_with_single_steps(target: &str, multiplies: bool) {
    let mut stepper = Rig::new(EngineKind::Interpreter);
    let mut rigs: Vec<_> = engines().chain([EngineKind::Auto]).map(Rig::new).collect();
    for seed in 0..effort(100) as u64 {
        let mut rng = Rng::with_seed(seed);
        let is_wide = rng.bool();
        let context = context(
            target.parse().unwrap(),
            if is_wide { WaveSize::Wave64 } else { WaveSize::Wave32 },
        );
        let (vectors, scalars) =
            (rng.choice([3, 8, 40]).unwrap(), rng.choice([4, 10, 40]).unwrap());
        let (vectors, length) = match multiplies {
            true => (36, rng.usize(2..20)),
            false => (vectors, if seed % 50 == 49 { 900 } else { rng.usize(5..150) }),
        };
        let source =
            Writer { rng: rng.fork(), is_wide, multiplies, vectors, scalars }.program(length);
        let code = assemble(&context, &source);
        let start = |precision| {
            let (mut state, mut rng) = (State::new(context, precision), rng.clone());
            for reg in (0..=40).flat_map(|index| [Reg::sgpr(index), Reg::vgpr(index)]) {
                state.set(reg, |_| rng.u32(..));
            }
            state.set(Reg::sgpr(FUEL), |_| 100);
            state.set(Reg::vgpr(PLACE), |lane| 4 * lane as u32);
            state
        };
        stepper.load(&code);
        let mut expected = start(Precision::Step);
        while expected.group.status(0) != WaveStatus::Ended {
            expected = stepper.run(expected).unwrap();
        }
        for rig in &mut rigs {
            rig.load(&code);
            let found = rig.run(start(Precision::Live)).unwrap();
            assert!(
                found.group.lds() == expected.group.lds(),
                "seed {seed}, {}:\n{source}",
                rig.kind
            );
            let exact = rig.run(start(Precision::Exact)).unwrap();
            assert_eq!(exact.difference(&expected), None, "seed {seed}, {}", rig.kind);
        }
    }
}

#[test]
fn only_a_loop_that_waits_counts_as_polling() {
    let context = context("gfx90a".parse().unwrap(), WaveSize::Wave64);
    let (load, store) = ("global_load_dword v1, v0, s[0:1]", "global_store_dword v0, v1, s[0:1]");
    let idle = "v_mov_b32 v2, 1000";
    for (before, inside, after, polls) in [
        (idle, [&*format!("{load} glc"), idle], store, true),
        (idle, [load, "s_sleep 1 \n s_nop 0"], store, true),
        (idle, [&format!("{load} glc slc"), store], idle, false),
        (&format!("{load} glc"), [load, idle], idle, false),
    ] {
        let [first, second] = inside;
        let source = format!(
            "s_mov_b32 s0, {DATA} \n {before} \n {first} \n {second} \n s_add_u32 s2, s2, 1
             s_cmp_lt_u32 s2, 9 \n s_cbranch_scc1 -7 \n {after} \n s_endpgm"
        );
        for kind in engines().filter(|&kind| kind != EngineKind::Interpreter) {
            let mut rig = Rig::new(kind);
            rig.load(&assemble(&context, &source));
            rig.run(State::new(context, Precision::Exact)).unwrap();
            assert_eq!(rig.has_polled(), polls, "{kind}: {source}");
        }
    }
}
