//! The translations that all workers share, and the links by which waves reach them.
//!
//! A link is a small number for a place in the code, as translated for one context. Exits hold the
//! links of what follows them. All are void once the cache is full and a new one takes over.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_memory::View;
use wavesmith_semantics::ir::Stop;
use wavesmith_semantics::region::{Entry, Links, Place, Premises, Region};

use crate::specialisation::Line;
use crate::translation::Translation;
use crate::{Engine, lock};

/// Links below this lead nowhere: the wave's program counter says where it goes on.
pub const FIRST_LINK: u32 = 2;

/// Every link is below this.
pub const MAX_LINKS: usize = 1 << 19;

/// When the translations have this many IR instructions, some 300 MB with their code, or half of the
/// links are taken, the cache is full.
const MAX_SIZE: usize = 2 << 20;

/// A page of code is crowded once so many regions that were cut short start in it.
const CROWD: usize = 4;
const PAGE: u64 = 4096;

/// After so many ways back into a region have been translated, the rest get short regions. A scan's
/// unrolled look-back has 64 loops that may yield, and each would bring all the others with it.
const LONG_REENTRIES: u32 = 8;

/// What a pair of links leads to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Target {
    /// Code, whose entry's `full_exec` is unset; the link says that.
    Code(Entry, Option<(Line, Premises)>),
    /// The news that an assumption for the instruction at an address was wrong.
    Doubt(Line, u64),
}

/// A translation, and the last code epoch in which memory was seen to hold its code.
pub type Checked = (Arc<Translation>, u64);

pub struct Destination {
    pub target: Target,
    /// For each link. A worker that finds one locked waits for the one that is translating.
    translations: [Mutex<Option<Checked>>; 2],
}

#[derive(Default)]
struct Table {
    destinations: Vec<Arc<Destination>>,
    links: FxHashMap<Target, u32>,
    /// What has been true at a place on all the ways there so far.
    premises: FxHashMap<(Line, Place), Premises>,
    size: usize,
    /// For each code epoch and page, where regions that were cut short start.
    cut_regions: FxHashMap<(u64, u64), FxHashSet<u64>>,
    /// Where waves go on after a yield or a failed assumption, or after a short region that follows
    /// one, with the family of the region that they left.
    reentries: FxHashMap<(Option<Line>, u64), usize>,
    /// For each family, how many of those have been translated.
    families: Vec<u32>,
}

impl Table {
    /// The family of a region that is about to be translated, and whether it must be short.
    fn family_at(&mut self, line: Option<&Line>, pc: u64) -> (usize, bool) {
        let Some(&family) = self.reentries.get(&(line.cloned(), pc)) else {
            self.families.push(0);
            return (self.families.len() - 1, false);
        };
        self.families[family] += 1;
        (family, self.families[family] > LONG_REENTRIES)
    }
}

pub struct Cache {
    /// No other cache has the same, and none has zero.
    pub number: u64,
    table: Mutex<Table>,
    is_full: AtomicBool,
    /// Small regions are slow, so only then does any page count as crowded.
    follows_a_full_one: bool,
}

impl Cache {
    pub fn new(follows_a_full_one: bool) -> Arc<Cache> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let number = NEXT.fetch_add(1, Relaxed);
        Arc::new(Cache {
            number,
            table: Mutex::default(),
            is_full: false.into(),
            follows_a_full_one,
        })
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// The first of a target's two links, or zero if there are none left.
    pub fn link(&self, target: Target) -> u32 {
        let Table { destinations, links, .. } = &mut *lock(&self.table);
        let next = FIRST_LINK + 2 * destinations.len() as u32;
        if next as usize >= MAX_LINKS / 2 {
            self.is_full.store(true, Relaxed);
        }
        if next as usize >= MAX_LINKS {
            return 0;
        }
        *links.entry(target).or_insert_with_key(|target| {
            let (target, translations) = (target.clone(), Default::default());
            destinations.push(Arc::new(Destination { target, translations }));
            next
        })
    }

    pub fn destination(&self, link: u32) -> Arc<Destination> {
        lock(&self.table).destinations[(link - FIRST_LINK) as usize / 2].clone()
    }

    /// The translation for a link to code, as that is in the given code epoch.
    ///
    /// A new epoch rarely touches the code that has run, so translations are compared with memory
    /// and kept. A library that loads its code objects one by one compiles nothing twice.
    pub fn translation(
        &self,
        engine: &Engine,
        (destination, link): (&Destination, u32),
        view: &mut View,
        epoch: u64,
    ) -> Arc<Translation> {
        let Target::Code(entry, special) = &destination.target else { unreachable!("it is code") };
        let mut read_code = |address: u64, bytes: &mut [u8]| match view.read(address, bytes) {
            Ok(()) => bytes.len(),
            Err(error) => error.address.wrapping_sub(address) as usize,
        };
        let mut known = lock(&destination.translations[link as usize % 2]);
        if let Some((translation, checked)) = &mut *known
            && (*checked >= epoch || translation.region.is_current(&mut read_code))
        {
            *checked = epoch.max(*checked);
            return translation.clone();
        }
        let line = special.as_ref().map(|(line, _)| line);
        let specifics = special.as_ref().map(|(line, premises)| line.specifics(premises));
        let (family, is_short) = lock(&self.table).family_at(line, entry.pc);
        let region = Region::translate(
            (&Entry { full_exec: link % 2 == 1, ..*entry }, specifics.as_ref()),
            &mut read_code,
            &engine.instruments(),
            &mut Exits { cache: self, entry, line, epoch, family, is_short },
        );
        line.inspect(|line| line.note(entry.pc, &region.function));
        let mut table = lock(&self.table);
        table.size += region.function.insts.len();
        if region.is_cut && self.follows_a_full_one {
            table.cut_regions.entry((epoch, entry.pc / PAGE)).or_default().insert(entry.pc);
        }
        self.is_full.fetch_or(table.size > MAX_SIZE, Relaxed);
        drop(table);
        let translation = Arc::new(Translation::new(region, entry.mode, engine.warms_up()));
        known.insert((translation, epoch)).0.clone()
    }
}

/// Links the exits of one region.
struct Exits<'a> {
    cache: &'a Cache,
    entry: &'a Entry,
    line: Option<&'a Line>,
    epoch: u64,
    /// See [`Table::family_at`].
    family: usize,
    is_short: bool,
}

impl Links for Exits<'_> {
    fn to(&mut self, stop: Stop, place: Place, premises: Option<Premises>) -> u32 {
        let line = self.line.map(|line| line.after(stop));
        let loses_trust = stop == Stop::Jump && line.as_ref() != self.line;
        if stop == Stop::Yield || loses_trust || stop == Stop::Jump && self.is_short {
            lock(&self.cache.table).reentries.insert((line.clone(), place.pc), self.family);
        }
        // A loop through a barrier would otherwise be translated anew for each value of its counter.
        let special = line.zip(premises).map(|(line, premises)| {
            let mut table = lock(&self.cache.table);
            let known = table.premises.entry((line.clone(), place));
            let common = known.and_modify(|known| *known = known.meet(&premises));
            (line, common.or_insert(premises).clone())
        });
        let Place { pc, mode } = place;
        self.cache.link(Target::Code(Entry { pc, mode, ..*self.entry }, special))
    }

    fn is_crowded(&self) -> bool {
        let table = lock(&self.cache.table);
        let cut = table.cut_regions.get(&(self.epoch, self.entry.pc / PAGE));
        self.is_short || cut.is_some_and(|it| it.len() >= CROWD)
    }

    fn doubt(&mut self, pc: u64) -> Option<u32> {
        let line = self.line.filter(|line| line.hears_doubts())?;
        Some(self.cache.link(Target::Doubt(line.clone(), pc)))
    }
}
