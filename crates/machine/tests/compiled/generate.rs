//! Random programs whose results C defines exactly. `frame.h` has what they build on.

use fastrand::Rng;

const INTEGERS: [&str; 8] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"];
const FLOATS: [&str; 3] = ["f16", "f32", "f64"];
const VECTORS: [&str; 5] = ["u8x4", "u16x2", "i16x2", "f16x2", "f32x2"];

/// How many variables each type has.
const VARIABLES: usize = 2;

// In these patterns `$T` is the type, `$U` the unsigned integer of its width, `$W` that width and
// `$E` a vector's element. `@T` is an expression of the type, `@I` and `@F` are ones of any
// integer or float type, `@B` is a condition, and `@type` has the type named.

#[rustfmt::skip]
const ON_INTEGERS: &[&str] = &[
    "@T + @T", "@T - @T", "@T * @T", "@T * @T + @T", "@T & @T", "@T | @T", "@T ^ @T", "~@T", "-@T",
    "@T & ~@T", "@T << (@u32 % $W)", "@T >> (@u32 % $W)", "@T << 3", "@T >> 5", "(@T >> 3) & 15",
    "@T / ($T)(@T & ~2 | 1)", "@T % ($T)(@T & ~2 | 1)", "@T / 7", "@T % 10",
    "@B ? @T : @T", "@B", "@I", "@I", "@T + @B",
    "__builtin_elementwise_min(@T, @T)", "__builtin_elementwise_max(@T, @T)",
    "__builtin_elementwise_min(__builtin_elementwise_max(@T, ($T)3), ($T)100)",
    "__builtin_elementwise_add_sat(@T, @T)", "__builtin_elementwise_sub_sat(@T, @T)",
    "__builtin_popcountg(($U)@T)", "__builtin_clzg(($U)@T, $W)", "__builtin_clzg(@u32, -1)", "__builtin_ctzg(($U)@T, $W)",
    "__builtin_bitreverse$W(@T)", "__builtin_rotateleft$W(@T, @T)", "__builtin_bswap32(@u32)",
    "(u64)@u32 * @u32 >> 32", "(i64)@i32 * @i32 + @i64", "(@u32 & 0xffffff) * (@u32 >> 8)",
    "(@i32 >> 8) * (@i32 >> 9) + @i32", "({ $T r; __builtin_add_overflow(@T, @T, &r) ^ r; })",
    "({ $T m = @T; @T & m | @T & ~m; })", "@u32 & 0xff00 | @u32 >> 24 | @u32 << 16",
    "({ __auto_type x = @F; x > -100 && x < 100 ? (i32)x : 7; })",
    "({ f32 x = @f32; x > -1 && x < 4e9f ? (u32)x : 7; })",
    "({ f64 x = @f64; x > -9e18 && x < 9e18 ? (i64)x : 7; })",
    "({ f32 x = @f32; x > -1 && x < 1e19f ? (u64)x : 7; })",
    "({ int e; f64 x = @f64; __builtin_frexp(x, &e); __builtin_isfinite(x) ? e : 0; })",
    "bits_f16(@f16)", "bits_f32(@f32)", "bits_f64(@f64)", "@u8x4.z", "@i16x2.y", "@u16x2.x",
    "s->row[@u32 % 8]", "s->table[@u32 % 24]", "s->row[p.uniform[1] % 8]",
    "((GLOBAL const $T *)p.in)[@u32 % INPUTS]", "((GLOBAL const $T *)p.uniform)[p.uniform[2] % 64]",
];

#[rustfmt::skip]
const ON_FLOATS: &[&str] = &[
    "@T + @T", "@T - @T", "@T * @T", "@T / @T", "-@T", "@T * ($T)2", "fma_$T(@T, @T, @T)",
    "fma_$T(-@T, @T, ($T)0.75)", "fma_f32(@f16, @f16, @f32)", "ldexp_$T(@T, @i8)",
    "ldexp_$T(@T, @i16 >> 4)", "@B ? @T : @T", "@F", "(f32)@I", "(f64)@I", "@i16", "@u8",
    "from_bits_$T(@$U)", "__builtin_elementwise_abs(@T)", "__builtin_elementwise_sqrt(@T)",
    "__builtin_elementwise_floor(@T)", "__builtin_elementwise_ceil(@T)",
    "__builtin_elementwise_trunc(@T)", "__builtin_elementwise_roundeven(@T)",
    "__builtin_elementwise_round(@T)",
    "__builtin_elementwise_copysign(@T, from_bits_$T(bits_$T(@T)))",
    "({ $T x = __builtin_elementwise_minnum(@T, @T); x == 0 ? ($T)0 : x; })",
    "({ $T x = __builtin_elementwise_maxnum(@T, @T); x == 0 ? ($T)0 : x; })",
    "__builtin_elementwise_minimum(@T, @T)", "__builtin_elementwise_maximum(@T, @T)",
    "({ int e; __builtin_frexpf(@f32, &e); })", "@f16x2.y", "@f32x2.x",
];

#[rustfmt::skip]
const ON_VECTORS: &[&str] = &[
    "@T + @T", "@T - @T", "@T * @T", "-@T", "@B ? @T : @T", "@T + @$E", "@T.xy.yx.x + @T",
    "({ $T v = @T; v.y = @$E; v; })",
];

#[rustfmt::skip]
const ON_INTEGER_VECTORS: &[&str] = &[
    "@T ^ @T", "@T >> (@T & ($E)7)", "@T << (@T & ($E)7)", "__builtin_elementwise_min(@T, @T)",
    "__builtin_elementwise_max(@T, @T)", "__builtin_elementwise_add_sat(@T, @T)",
    "__builtin_elementwise_sub_sat(@T, @T)", "__builtin_bit_cast($T, @u32)",
];

const ON_FLOAT_VECTORS: &[&str] = &["@T.yx * @T", "__builtin_elementwise_abs(@T)", "to_$T(@f32x2)"];

#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "@T < @T", "@T <= @T", "@T == @T", "@T != @T", "!(@T > @T)", "@T >= ($T)1", "@B && @B",
    "@B || @B", "@u32 & 4", "__builtin_isnan(@F)", "__builtin_isinf(@F)", "__builtin_isnormal(@F)",
    "__builtin_isfpclass(@F, 0x98)", "p.uniform[3] & 1",
];

/// Work-items may do these in any order.
#[rustfmt::skip]
const ATOMICS: &[&str] = &[
    "RELAXED(add, (GLOBAL u32 *)p.totals + @u32 % 4, @u32)", "RELAXED(sub, p.totals + 2, @u64)",
    "RELAXED(max, (GLOBAL i32 *)(p.totals + 3), @i32)", "RELAXED(xor, p.totals + 4 + @u32 % 4, @u64)",
    "RELAXED(min, (GLOBAL i64 *)p.totals + 8, @i64)", "RELAXED(or, (GLOBAL u8 *)(p.totals + 9) + @u32 % 8, @u8)",
    "RELAXED(add, (GLOBAL f32 *)(p.totals + 10), (f32)@u8)", "RELAXED(add, (GLOBAL f64 *)p.totals + 11, (f64)@i16)",
    "RELAXED(add, p.counters + @u32 % 4, @u64)", "RELAXED(min, (LOCAL i32 *)(p.counters + 4), @i32)",
    "RELAXED(max, (LOCAL u32 *)(p.counters + 5), @u32)", "RELAXED(xor, (LOCAL u16 *)(p.counters + 6), @u16)",
    "RELAXED(add, (LOCAL f32 *)(p.counters + 7), (f32)@u8)",
];

#[rustfmt::skip]
const STORES: &[&str] = &[
    "s->row[@u32 % 8] = @u32", "s->row[p.uniform[4] % 8] = @u32", "s->table[@u32 % 24] = @i16",
    "((GLOBAL u8 *)(p.out + 48))[@u32 % 16] = @u8", "((GLOBAL u16 *)(p.out + 50))[@u32 % 16] = @u32 >> 16",
    "((GLOBAL u32x8 *)(p.out + 56))[@u32 % 2] = s->row",
];

fn types() -> impl Iterator<Item = &'static str> {
    INTEGERS.into_iter().chain(FLOATS).chain(VECTORS)
}

fn element(ty: &str) -> &str {
    ty.split('x').next().unwrap()
}

struct Generator {
    rng: Rng,
    /// Whether all operands are the same in every work-item, which makes for scalar code.
    is_uniform: bool,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn leaf(&mut self, ty: &str) -> String {
        let read = |value: String| match FLOATS.contains(&ty) {
            true => format!("from_bits_{ty}({value})"),
            false => format!("({ty})({})({value})", element(ty)),
        };
        match self.rng.u32(..12) {
            0 => format!(
                "({ty})({}){}",
                element(ty),
                self.pick(&["1", "2", "4", "-1", "17", "64", "1000"])
            ),
            1 if !ty.starts_with('f') => {
                read(format!("{:#x}ul", self.rng.u64(..) >> self.rng.u32(..64)))
            }
            choice if choice == 2 || self.is_uniform => {
                match ty.starts_with('f') && ty.contains('x') {
                    true => format!("({ty}){}", self.leaf(element(ty))),
                    false => read(format!("p.uniform[{}]", self.rng.u32(..64))),
                }
            }
            _ => format!("s->{ty}_{}", self.rng.usize(..VARIABLES)),
        }
    }

    fn expression(&mut self, ty: &str, depth: u32) -> String {
        if depth == 0 || self.rng.u32(..5) == 0 {
            return format!("({})", self.leaf(ty));
        }
        let patterns = match (ty.contains('x'), ty.starts_with('f'), self.rng.bool()) {
            (true, _, true) => ON_VECTORS,
            (true, true, _) => ON_FLOAT_VECTORS,
            (true, false, _) => ON_INTEGER_VECTORS,
            (false, true, _) => ON_FLOATS,
            (false, false, _) => ON_INTEGERS,
        };
        let pattern = self.pick(patterns);
        let value = self.expand(pattern, ty, depth - 1);
        let may_narrow = ty == "f16" && (pattern.contains("f32") || pattern == "@F");
        if may_narrow { format!("(to_f16({value}))") } else { format!("(({ty})({value}))") }
    }

    fn expand(&mut self, pattern: &str, ty: &str, depth: u32) -> String {
        let width = &element(ty)[1..];
        // Each use of a pattern has its own local variables.
        let suffix = self.rng.u32(..);
        let pattern = pattern
            .replace("$T", ty)
            .replace("$U", &format!("u{width}"))
            .replace("$W", width)
            .replace("$E", element(ty));
        let words = pattern.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_');
        let (mut text, mut previous) = (String::new(), ' ');
        for piece in words {
            let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric() && it != '_');
            text += &match (previous, word) {
                ('@', "T") => self.expression(ty, depth),
                ('@', "I" | "F") => {
                    let ty = self.pick(if word == "I" { &INTEGERS } else { &FLOATS });
                    self.expression(ty, depth)
                }
                ('@', "B") => self.condition(depth),
                ('@', ty) => self.expression(ty, depth),
                (_, "e" | "m" | "r" | "v" | "x") if previous != '.' => format!("{word}{suffix}"),
                _ => word.to_owned(),
            };
            previous = piece.chars().last().unwrap();
            text += piece[word.len()..].trim_end_matches('@');
        }
        text
    }

    fn condition(&mut self, depth: u32) -> String {
        let pattern = self.pick(if depth == 0 { &CONDITIONS[..6] } else { CONDITIONS });
        let ty = if self.rng.bool() { self.pick(&INTEGERS) } else { self.pick(&FLOATS) };
        format!("(!!({}))", self.expand(pattern, ty, depth.saturating_sub(1)))
    }

    fn statement(&mut self, depth: u32, extras: &[&'static str]) -> String {
        self.is_uniform = self.rng.u32(..5) == 0;
        let limit = if depth == 0 { 13 } else { 16 };
        match self.rng.u32(..limit) {
            choice @ (0 | 1) => {
                let pattern = self.pick(if choice == 0 { STORES } else { extras });
                // The order in which operands are evaluated cannot matter: none has an effect.
                self.expand(pattern, "u32", 1) + ";\n"
            }
            13 | 14 => {
                let condition = self.condition(2);
                format!(
                    "if {condition} {{\n{}}} else {{\n{}}}\n",
                    self.block(2, depth - 1, extras),
                    self.block(1, depth - 1, extras)
                )
            }
            15 => {
                let (count, stop) = (self.expression("u8", 1), self.condition(1));
                let [before, after] = [(); 2].map(|()| self.block(1, depth - 1, extras));
                format!(
                    "for (u32 left = {count} % 5; left; left--) {{\n{before}if {stop} break;\n{after}}}\n"
                )
            }
            _ => {
                let ty = self.pick(&types().collect::<Vec<_>>());
                let (variable, value) =
                    (format!("s->{ty}_{}", self.rng.usize(..VARIABLES)), self.expression(ty, 3));
                let bits = digest(&variable, ty);
                format!("{variable} = {value};\ns->history = s->history * 31 + {bits};\n")
            }
        }
    }

    fn block(&mut self, statements: u32, depth: u32, extras: &[&'static str]) -> String {
        (0..statements).map(|_| self.statement(depth, extras)).collect()
    }
}

/// A variable's bits.
fn digest(variable: &str, ty: &str) -> String {
    match (ty.starts_with('f'), ty.contains('x')) {
        (true, true) => {
            format!("((u64)bits_{0}({variable}.x) << 32 | bits_{0}({variable}.y))", element(ty))
        }
        (true, false) => format!("bits_{ty}({variable})"),
        (false, true) => format!("__builtin_bit_cast(u32, {variable})"),
        (false, false) => variable.to_owned(),
    }
}

/// The value that a variable starts with.
fn initial(ty: &str, input: &str) -> String {
    match (ty.starts_with('f'), ty.contains('x')) {
        (true, true) => {
            format!("({ty}){{from_bits_{0}({input}), from_bits_{0}({input} >> 32)}}", element(ty))
        }
        (true, false) => format!("from_bits_{ty}({input})"),
        (false, true) => format!("__builtin_bit_cast({ty}, (u32){input})"),
        (false, false) => input.to_owned(),
    }
}

/// The state and the three phases that `frame.h` expects, with the seed after their names.
///
/// Every value that is assigned goes into `history`, which each phase stores.
pub fn program(seed: u64) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), is_uniform: false };
    let [first, called, last] = [4, 1, 2].map(|statements| generator.block(statements, 2, STORES));
    let second = generator.block(4, 2, ATOMICS);
    let (sent, sender) = (generator.expression("u64", 2), generator.expression("u32", 1));
    let calls = generator.rng.u32(..3) == 0;
    let call =
        if calls { format!("if (s->u8_1 & 1) *s = call{seed}(*s, p);") } else { String::new() };

    let code = [&*first, &called, &second, &last, &sent, &sender, "u64_0 i8_0 u8_1"].concat();
    let (mut fields, mut loads) = (String::new(), String::new());
    let variables =
        types().flat_map(|ty| (0..VARIABLES).map(move |number| (ty, format!("{ty}_{number}"))));
    for (index, (ty, name)) in variables.enumerate().filter(|(_, (_, name))| code.contains(name)) {
        fields += &format!("{ty} {name};\n");
        loads += &format!("s->{name} = {};\n", initial(ty, &format!("p.in[{}]", index % 16)));
    }
    format!(
        "typedef struct {{ u64 history; u32x8 row; i16 *table;\n{fields}}} Variables{seed};
        typedef struct {{ Variables{seed} variables; i16 table[24]; }} State{seed};
        CALLED Variables{seed} call{seed}(Variables{seed} copy, Place p) {{
            Variables{seed} *s = &copy;
            {called}return copy;
        }}
        INLINE void first{seed}(State{seed} *state, Place p) {{
            Variables{seed} *s = &state->variables;
            s->history = 0, s->row = *(GLOBAL const u32x8 *)p.in, s->table = state->table;
            for (int at = 0; at < 24; at++) s->table[at] = at * p.id;
            {loads}{first}
            p.exchange[p.id] = {sent}, p.counters[p.id] = 0, p.out[0] = s->history;
        }}
        INLINE void second{seed}(State{seed} *state, Place p) {{
            Variables{seed} *s = &state->variables;
            p.out[1] = s->u64_0 = p.exchange[{sender} % GROUP];
            p.out[2] = s->i8_0 = ((LOCAL i8 *)p.exchange)[p.id * 3];
            {second}{call}
            p.out[3] = s->history;
        }}
        INLINE void last{seed}(State{seed} *state, Place p) {{
            Variables{seed} *s = &state->variables;
            {last}
            p.out[4] = s->history, p.out[5] = p.counters[p.id % 8];
        }}
        PROGRAM({seed})\n"
    )
}

/// Inputs whose halves are often special, as integers or as floats.
pub fn input(rng: &mut Rng) -> u64 {
    const HALVES: [u64; 14] = [
        0, 0, 1, 0x7f, 0x80, 0x3ff, 0x3c00, 0x3f80, 0x3ff0, 0x7c00, 0x7f80, 0x7ff0, 0x7fff, 0xffff,
    ];
    (0..4).fold(0, |bits, _| {
        let half = match rng.u32(..4) {
            0 => rng.choice(HALVES).unwrap(),
            1 => rng.u64(..0x8000),
            _ => rng.u64(0x3b00..0x4500),
        };
        bits << 16 | half ^ u64::from(rng.u32(..4) == 0) << 15
    })
}
