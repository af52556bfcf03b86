//! The state of one resident workgroup.

use std::sync::Arc;

use bytemuck::Zeroable;
use wavesmith_semantics::ir::{Attachments, Stop};
use wavesmith_semantics::region::{Entry, Precision};
use wavesmith_semantics::{Context, Reg, set_bits};

use crate::barriers::Barriers;
use crate::wave::{self, EachWave, Wave};
use crate::worker::BUDGET;

/// What a workgroup needs, and how its code is translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The target, wave size and register counts.
    pub context: Context,
    /// How exact the registers of a suspended or ended wave are.
    pub precision: Precision,
    /// How many waves there is room for, up to 64.
    pub waves: usize,
    /// The size of LDS.
    pub lds_bytes: u32,
    /// The size of each lane's scratch.
    pub scratch_bytes: u32,
    /// How many named barriers it has.
    pub named_barriers: usize,
    /// Whether its waves may ask for VGPRs, up to the context's count.
    pub has_dynamic_vgprs: bool,
}

impl Shape {
    /// The size of a wave's state, without shadow registers.
    pub(crate) fn wave_words(&self) -> usize {
        wave::VECTORS + usize::from(self.context.registers.count) * self.lanes()
    }

    #[inline]
    pub(crate) fn lanes(&self) -> usize {
        self.context.wave_size.lanes() as usize
    }

    /// The bytes of scratch that a wave has. Lanes take turns by dwords.
    pub(crate) fn wave_scratch_bytes(&self) -> usize {
        (self.scratch_bytes as usize).next_multiple_of(4) * self.lanes()
    }
}

/// What a wave is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaveStatus {
    /// It can run.
    Ready,
    /// It waits at a barrier, which its program counter is just past.
    AtBarrier,
    /// It has ended, or was never started.
    Ended,
}

/// Zeroed memory that starts on a cache line, and takes up room only where it is touched.
#[derive(Clone, Default)]
pub(crate) struct Aligned<T> {
    items: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    fn new(len: usize) -> Self {
        const LINE: usize = 64;
        let mut items = vec![T::default(); len + LINE / size_of::<T>()];
        let start = items.as_ptr().align_offset(LINE);
        items.truncate(start + len);
        Aligned { items, start }
    }
}

impl<T> std::ops::Deref for Aligned<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[self.start..]
    }
}

impl<T> std::ops::DerefMut for Aligned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[self.start..]
    }
}

/// The waves, LDS and scratch of a workgroup: plain data, which any worker can run.
///
/// A new one is all zeros. It can be started again and again, and then keeps its old contents,
/// as hardware does.
#[derive(Clone)]
pub struct Workgroup {
    pub(crate) shape: Shape,
    /// The dwords from one wave to the next.
    pub(crate) wave_words: usize,
    pub(crate) registers: Aligned<u32>,
    pub(crate) lds: Aligned<u8>,
    pub(crate) scratch: Aligned<u8>,
    pub(crate) turns: Turns,
    pub(crate) barriers: Box<Barriers>,
    /// The number of the cache that its waves' links are for.
    pub(crate) cache: u64,
    /// The kernel's arguments, if it runs specialised code.
    pub(crate) arguments: Arc<[u32]>,
    pub(crate) hooks: u32,
    pub(crate) attachments: Attachments,
}

/// What each wave is doing, as bits. Those in none of the first three sets have ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turns {
    pub ready: u64,
    pub at_barrier: u64,
    /// The waves that wait for something in [`Barriers`].
    pub held_up: u64,
    /// The waves for which the barrier has completed between their signal and their wait.
    pub passed: u64,
    /// Whether [`Barriers`] has been cleared since the start. Most kernels never need it.
    pub has_requested: bool,
    /// Whether some wave has written registers back since the start.
    pub has_written: bool,
    /// The state of the generator that picks the next wave, unless they run in order.
    pub shuffle: Option<u64>,
}

impl Turns {
    /// The waves that run in the next round, and by how much each one's budget is cut.
    #[inline]
    pub fn next_round(&mut self) -> (u64, i64) {
        match self.shuffle {
            Some(state) if self.ready != 0 => self.draw(state),
            _ => (self.ready, 0),
        }
    }

    /// Picks one wave. Its turn is as likely to have a few instructions as a few thousand.
    #[cold]
    fn draw(&mut self, state: u64) -> (u64, i64) {
        const LONGEST_TURN_BITS: u32 = 14;
        let mut random = fastrand::Rng::with_seed(state);
        let wave = set_bits(self.ready).nth(random.u32(..self.ready.count_ones()) as usize);
        let longest = 1 << random.u32(..=LONGEST_TURN_BITS);
        let turn = random.i64(0..longest);
        self.shuffle = Some(random.get_seed());
        (1 << wave.expect("there are that many"), BUDGET - turn)
    }

    /// See [`Workgroup::has_kept_registers`].
    #[inline]
    pub fn has_kept_registers(&self, precision: Precision) -> bool {
        self.ready == 0 && !self.has_written && precision == Precision::Live
    }

    /// Notes that some ready waves have stopped: those in `at_barrier` there, the others for good.
    #[inline]
    pub fn arrive(&mut self, waves: u64, at_barrier: u64) {
        self.ready ^= waves;
        self.at_barrier |= at_barrier;
        // No register is live at the end of a program.
        self.has_written |= at_barrier != 0;
    }

    /// Notes why a ready wave has stopped.
    #[inline]
    pub fn note(&mut self, wave: usize, stop: Stop) {
        match stop {
            Stop::End => self.arrive(1 << wave, 0),
            Stop::Barrier => self.arrive(1 << wave, 1 << wave),
            Stop::Jump | Stop::Yield | Stop::Interrupt | Stop::Request => self.has_written = true,
        }
    }
}

impl Workgroup {
    /// A workgroup in which no wave has started.
    pub fn new(shape: Shape) -> Workgroup {
        assert!((1..=64).contains(&shape.waves), "a workgroup has 1 to 64 waves");
        let wave_words = shape.wave_words();
        Workgroup {
            shape,
            wave_words,
            registers: Aligned::new(wave_words * shape.waves),
            lds: Aligned::new(shape.lds_bytes as usize),
            scratch: Aligned::new(shape.wave_scratch_bytes() * shape.waves),
            turns: Turns::default(),
            barriers: Box::new(Barriers::zeroed()),
            cache: 0,
            arguments: Arc::default(),
            hooks: 0,
            attachments: Attachments::default(),
        }
    }

    /// What it was made for.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Makes the first `waves` waves ready. The caller sets their program counter, mode, EXEC and
    /// initial registers.
    #[inline]
    pub fn start(&mut self, waves: usize) {
        assert!((1..=self.shape.waves).contains(&waves));
        self.turns = Turns { ready: u64::MAX >> (64 - waves), ..Turns::default() };
        self.hooks = 0;
        self.registers[Reg::ALONE.index()] = (waves == 1).into();
    }

    /// Has its code instrumented until it is started again, and gives its waves shadow registers.
    pub fn add_hooks(&mut self, hooks: u32) {
        self.hooks |= hooks;
        let vectors = usize::from(self.shape.context.registers.count);
        let wave_words = wave::VECTORS + (2 * vectors).min(Reg::MAX_VECTORS) * self.shape.lanes();
        if self.wave_words < wave_words {
            let mut registers = Aligned::new(wave_words * self.shape.waves);
            let waves =
                registers.chunks_mut(wave_words).zip(self.registers.chunks(self.wave_words));
            waves.for_each(|(new, old): (&mut [u32], _)| new[..old.len()].copy_from_slice(old));
            (self.registers, self.wave_words) = (registers, wave_words);
        }
    }

    /// Until it is started again, has its waves take short turns in an order that `seed` decides.
    /// A turn can end at a loop and at a wait for memory.
    pub fn shuffle(&mut self, seed: u64) {
        self.add_hooks(Entry::ENDS_AT_WAITS);
        self.turns.shuffle = Some(seed);
    }

    /// Ends its waves before they have run.
    pub fn skip(&mut self) {
        self.turns.ready = 0;
    }

    /// How many of its waves can run.
    #[inline]
    pub fn ready_waves(&self) -> usize {
        self.turns.ready.count_ones() as usize
    }

    /// What observers keep with it, and their hooks are given.
    pub fn attachments(&mut self) -> &mut Attachments {
        &mut self.attachments
    }

    /// Whether the last run has ended and left every register as it was at the start, apart from
    /// the program counter and the mode. Short kernels do, and can be started again for less.
    #[inline]
    pub fn has_kept_registers(&self) -> bool {
        self.turns.has_kept_registers(self.shape.precision)
    }

    /// What a wave is doing.
    pub fn status(&self, wave: usize) -> WaveStatus {
        match (
            self.turns.ready >> wave & 1,
            (self.turns.at_barrier | self.turns.held_up) >> wave & 1,
        ) {
            (1, _) => WaveStatus::Ready,
            (_, 1) => WaveStatus::AtBarrier,
            _ => WaveStatus::Ended,
        }
    }

    /// One wave's registers.
    #[inline]
    pub fn wave(&self, index: usize) -> Wave<&[u32]> {
        let words = &self.registers[index * self.wave_words..][..self.wave_words];
        Wave { words, lanes: self.shape.lanes() }
    }

    /// One wave's registers, to change them.
    #[inline]
    pub fn wave_mut(&mut self, index: usize) -> Wave<&mut [u32]> {
        let words = &mut self.registers[index * self.wave_words..][..self.wave_words];
        // Its next translation may count on what the registers hold.
        words[wave::LINK] = 0;
        Wave { words, lanes: self.shape.lanes() }
    }

    /// The registers of all the waves that it has room for, to change them.
    #[inline]
    pub fn waves_mut(&mut self) -> EachWave<'_> {
        // Their next translations may count on what the registers hold.
        self.link(self.cache, std::iter::repeat(0));
        EachWave { words: self.registers.chunks_mut(self.wave_words), lanes: self.shape.lanes() }
    }

    /// Gives its first waves these links, which are for the cache with that number.
    #[inline]
    pub(crate) fn link(&mut self, cache: u64, links: impl Iterator<Item = u32>) {
        self.cache = cache;
        for (index, link) in (0..self.shape.waves).zip(links) {
            self.registers[index * self.wave_words + wave::LINK] = link;
        }
    }

    /// The LDS.
    pub fn lds(&self) -> &[u8] {
        &self.lds
    }

    /// The scratch of all its waves, to change it.
    pub fn scratch_mut(&mut self) -> &mut [u8] {
        &mut self.scratch
    }

    /// The LDS, to change it.
    pub fn lds_mut(&mut self) -> &mut [u8] {
        &mut self.lds
    }
}
