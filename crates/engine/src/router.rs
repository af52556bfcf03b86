//! What one worker remembers of the cache, so that it takes no shared lock for code that it knows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use wavesmith_memory::View;
use wavesmith_semantics::region::Entry;

use crate::cache::{Cache, Checked, Destination, FIRST_LINK, Target};
use crate::translation::Translation;
use crate::{Engine, Specialisation};

/// An assumption is given up when it fails this often within so few waves that one in
/// `DOUBTFUL_SHARE` has failed. The others are the edges of a grid.
const DOUBTFUL_FAILURES: u64 = 8;
const DOUBTFUL_SHARE: u64 = 5;

const RECENT: usize = 1024;

/// A link that this worker has followed.
struct Followed {
    destination: Arc<Destination>,
    /// For code.
    translation: Option<Checked>,
    /// For a doubt: how often it has come up since `Router::specialised` was `since`.
    failures: u64,
    since: u64,
}

/// The links with which a specialisation's waves start.
struct Starts {
    /// Keeps its address from being used again.
    specialisation: Arc<Specialisation>,
    version: u32,
    links: Vec<u32>,
}

pub struct Router {
    pub engine: Arc<Engine>,
    pub cache: Arc<Cache>,
    /// The links of entries, by address.
    recent: Box<[Option<(Entry, u32)>; RECENT]>,
    followed: FxHashMap<u32, Followed>,
    starts: FxHashMap<usize, Starts>,
    /// How many specialised workgroups it has started.
    pub specialised: u64,
    /// Whether it has given up an assumption during the current series of workgroups.
    pub has_given_up: bool,
}

impl Router {
    pub fn new(engine: Arc<Engine>) -> Router {
        let (followed, starts) = Default::default();
        let (cache, recent) = (engine.cache(), Box::new([None; _]));
        Router { engine, cache, recent, followed, starts, specialised: 0, has_given_up: false }
    }

    /// The link to code that is not specialised, unless the cache has none left.
    #[inline]
    pub fn find(&mut self, entry: Entry) -> Option<u32> {
        let recent =
            &mut self.recent[((entry.pc >> 1) as usize ^ usize::from(entry.full_exec)) % RECENT];
        if recent.as_ref().is_none_or(|(known, _)| *known != entry) {
            let link = self.cache.link(Target::Code(Entry { full_exec: false, ..entry }, None));
            *recent = Some((entry, link + u32::from(entry.full_exec)));
        }
        recent.map(|(_, link)| link).filter(|&link| link >= FIRST_LINK)
    }

    /// The link for each wave of a specialised workgroup that is about to start.
    #[inline]
    pub fn start(&mut self, specialisation: &Arc<Specialisation>) -> &[u32] {
        self.specialised += 1;
        let version = specialisation.version();
        let starts = self.starts.entry(Arc::as_ptr(specialisation).addr()).or_insert_with(|| {
            Starts { specialisation: specialisation.clone(), version, links: Vec::new() }
        });
        if starts.links.is_empty() || starts.version != version {
            (starts.version, starts.links) = (version, starts.specialisation.links(&self.cache));
        }
        &starts.links
    }

    /// The translation that a link leads to. A link that brings a doubt has none.
    pub fn follow(
        &mut self,
        link: u32,
        (view, epoch): (&mut View, u64),
        compile_time: &mut Duration,
    ) -> Option<&Translation> {
        let Followed { destination, translation, failures, since } =
            self.followed.entry(link).or_insert_with(|| {
                let destination = self.cache.destination(link);
                Followed { destination, translation: None, failures: 0, since: self.specialised }
            });
        if let Target::Doubt(line, pc) = &destination.target {
            *failures += 1;
            if *failures == DOUBTFUL_FAILURES {
                let waves = (self.specialised - *since) * line.waves();
                if waves < DOUBTFUL_FAILURES * DOUBTFUL_SHARE {
                    line.give_up(*pc);
                    self.has_given_up = true;
                }
                (*failures, *since) = (0, self.specialised);
            }
            return None;
        }
        if translation.as_ref().is_none_or(|&(_, checked)| checked != epoch) {
            let started = Instant::now();
            let current = self.cache.translation(&self.engine, (destination, link), view, epoch);
            *translation = Some((current, epoch));
            *compile_time += started.elapsed();
        }
        translation.as_ref().map(|(translation, _)| &**translation)
    }
}
