//! What a finding says, and how it reads on a terminal.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use wavesmith_machine::{CodeLocation, QueueId, printable};

use crate::check::host::Frame;

macro_rules! rules {
    ($(#[doc = $doc:literal] $rule:ident = $name:literal,)*) => {
        /// A kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Rule {
            $(#[doc = $doc] $rule,)*
        }

        impl Rule {
            /// Every rule, with its name and its description.
            pub const ALL: &[(Rule, &str, &str)] = &[$((Rule::$rule, $name, $doc.trim_ascii()),)*];
        }
    };
}

rules! {
    /// An access to global memory lies outside every allocation.
    OutOfBounds = "out-of-bounds",
    /// An access goes to memory that has been freed.
    UseAfterFree = "use-after-free",
    /// An access lies outside the workgroup's LDS.
    LdsOverrun = "lds-overrun",
    /// An access lies outside the lane's scratch.
    ScratchOverrun = "scratch-overrun",
    /// Uninitialised data reaches an address, a branch or global memory.
    Uninitialised = "uninitialised",
    /// Two waves use the same LDS in no set order.
    LdsRace = "lds-race",
    /// Two waves of a dispatch use the same global memory in no set order.
    GlobalRace = "global-race",
    /// Dispatches or copies on two queues use the same memory in no set order.
    QueueRace = "queue-race",
    /// A result is used, or a source overwritten, before its wait.
    MissingWait = "missing-wait",
    /// Two instructions lack a gap that the hardware needs.
    Hazard = "hazard",
    /// Only some waves of a workgroup reach a barrier.
    Barrier = "barrier",
}

impl Rule {
    /// Its name in reports and suppressions.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// An instruction as one wave ran it, or a copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Side {
    /// Demangled.
    pub kernel: Option<String>,
    pub place: Option<CodeLocation>,
    pub workgroup: Option<[u32; 3]>,
    pub wave: Option<usize>,
    pub lane: Option<usize>,
    /// `None` for an operation so long ago that it is forgotten.
    pub queue: Option<QueueId>,
    pub submitted: Vec<Frame>,
}

/// The allocation that an address is in or near.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    pub offset: i64,
    pub bytes: u64,
    /// The kernel's arguments that point into it.
    pub arguments: Vec<String>,
    /// Its file, under `launch`.
    pub name: Option<String>,
    pub made: Vec<Frame>,
    pub freed: Option<Vec<Frame>>,
}

/// A bug, as it first showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// Its kind.
    pub rule: Rule,
    /// What is wrong, in one sentence.
    pub message: String,
    /// Where it showed.
    pub side: Side,
    /// The other access of a race, or the cause; with what to call it.
    pub(crate) other: Option<(String, Side)>,
    pub(crate) notes: Vec<String>,
    pub(crate) allocation: Option<Allocation>,
}

impl Side {
    /// Its source line, or else its instruction.
    fn fingerprint(&self) -> String {
        let Some(place) = &self.place else { return "copy".into() };
        let kernel = self.kernel.as_deref().unwrap_or_default();
        match place.source.line() {
            Some(line) => format!("{kernel} {}:{}", line.file, line.line),
            None => format!("{kernel} {}{:+#x}", place.symbol, place.offset),
        }
    }

    fn write(&self, f: &mut Formatter<'_>, indent: &str, with_dispatch: bool) -> fmt::Result {
        match (&self.kernel, self.queue) {
            _ if !with_dispatch => {}
            (Some(kernel), Some(queue)) => {
                write!(f, "\n{indent}in kernel {}, on {queue}", printable(kernel))?
            }
            (None, Some(queue)) => write!(f, "\n{indent}in a copy, on {queue}")?,
            (_, None) => write!(f, "\n{indent}in a dispatch or a copy long before")?,
        }
        if let Some(place) = &self.place {
            write!(f, "\n{indent}at {place}")?;
        }
        if let Some([x, y, z]) = self.workgroup {
            write!(f, "\n{indent}in workgroup ({x}, {y}, {z})")?;
            self.wave.iter().try_for_each(|wave| write!(f, ", wave {wave}"))?;
            self.lane.iter().try_for_each(|lane| write!(f, ", lane {lane}"))?;
        }
        Ok(())
    }
}

fn write_stack(f: &mut Formatter<'_>, indent: &str, title: &str, frames: &[Frame]) -> fmt::Result {
    if !frames.is_empty() {
        write!(f, "\n{indent}{title}")?;
    }
    frames.iter().try_for_each(|frame| write!(f, "\n{indent}  {frame}"))
}

impl Allocation {
    /// Where the address is, in one sentence.
    pub fn summary(&self) -> String {
        let Self { offset, bytes, arguments, name, freed, .. } = self;
        let what = match (&arguments[..], freed) {
            ([], None) => "an allocation".into(),
            ([], Some(_)) => "a freed allocation".into(),
            (arguments, _) => arguments[..arguments.len().min(2)].join(" and "),
        };
        let name = name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        printable(&format!(
            "the address is at offset {offset} of {what}{name}, which has {bytes} bytes"
        ))
    }
}

impl Display for Allocation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "  {}", self.summary())?;
        write_stack(f, "  ", "allocated by", &self.made)?;
        write_stack(f, "  ", "freed by", self.freed.as_deref().unwrap_or_default())
    }
}

impl Finding {
    pub(crate) fn new(rule: Rule, message: String, side: Side) -> Self {
        Self { rule, message, side, other: None, notes: Vec::new(), allocation: None }
    }

    pub(crate) fn sides(&self) -> impl Iterator<Item = &Side> {
        [&self.side].into_iter().chain(self.other.as_ref().map(|other| &other.1))
    }

    /// The same for findings that count as one. A race is the same whichever side came first.
    pub(crate) fn fingerprint(&self) -> String {
        let is_race = matches!(self.rule, Rule::LdsRace | Rule::GlobalRace | Rule::QueueRace);
        let mut sides =
            Vec::from_iter(self.sides().take(1 + usize::from(is_race)).map(Side::fingerprint));
        sides.sort_unstable();
        format!("{} {}", self.rule.name(), sides.join(" / "))
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule.name(), self.message)?;
        self.side.write(f, "  ", true)?;
        if let Some((title, other)) = &self.other {
            write!(f, "\n  {title} is")?;
            other.write(f, "    ", self.rule == Rule::QueueRace)?;
            if self.rule == Rule::QueueRace {
                write_stack(f, "    ", "submitted by", &other.submitted)?;
            }
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))?;
        self.allocation.iter().try_for_each(|allocation| write!(f, "\n{allocation}"))?;
        write_stack(f, "  ", "submitted by", &self.side.submitted)
    }
}
