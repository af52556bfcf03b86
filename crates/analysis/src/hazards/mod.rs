//! Which gaps code needs where the hardware has no interlock.
//!
//! An instruction opens a window for each rule that it may start. Later instructions are held
//! against the open windows, which close as the gap fills.

mod matrix;
mod rule;
mod scalars;
mod table;

use std::sync::LazyLock;

use std::ops::Range;

use rule::{Between, Gap, LONGEST_GAP, Measure, Remedy, Rule};
use scalars::Scalars;
use table::RULES;
use wavesmith_isa::{Feature, Instruction, Register, Role, Special, Target, Value, set_bits};

use crate::platform::Family;
use crate::routine::Tracker;
use crate::waits::null;
use crate::{Class, Finding, Platform, Problem, Repair, Routine, Step, Use};

/// A rule that was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// Its name, such as `mfma-read`.
    pub name: &'static str,
    /// What it forbids.
    pub description: &'static str,
}

/// The name of each rule. Some have one for several targets.
pub fn names() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|rule| rule.name).chain([scalars::HAZARD.name])
}

/// Which rules to apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caution {
    /// Those that our sources agree on.
    Required,
    /// Also those that only one source has.
    Disputed,
}

/// Some of a family's rules, by their places in [`rules_of`].
type RuleSet = u64;

fn rules_of(family: Family) -> &'static [&'static Rule] {
    static BY_FAMILY: LazyLock<Vec<Vec<&Rule>>> = LazyLock::new(|| {
        let of = |family| RULES.iter().filter(|rule| rule.on.contains(family)).collect::<Vec<_>>();
        let lists: Vec<_> = Family::all().iter().map(of).collect();
        assert!(lists.iter().all(|rules| rules.len() <= RuleSet::BITS as usize));
        lists
    });
    &BY_FAMILY[family.bits().trailing_zeros() as usize]
}

fn select(rules: &[&Rule], is_wanted: impl Fn(&Rule) -> bool) -> RuleSet {
    rules.iter().enumerate().fold(0, |set, (at, rule)| set | RuleSet::from(is_wanted(rule)) << at)
}

/// The rules in which an instruction may come first, and those in which it may come second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Parts {
    first: RuleSet,
    second: RuleSet,
}

impl Parts {
    pub fn of(target: Target, class: Class, uses: &[Use]) -> Self {
        let mut parts = Self::default();
        for (at, rule) in rules_of(Family::of(target)).iter().enumerate() {
            let [first, second] = rule.parts(class, uses).map(|it| RuleSet::from(it) << at);
            parts = Self { first: parts.first | first, second: parts.second | second };
        }
        parts
    }
}

/// The rules of one platform.
pub struct Rules {
    platform: Platform,
    family: Family,
    caution: Caution,
    rules: &'static [&'static Rule],
    enabled: RuleSet,
    /// Those that hold whatever the registers are.
    unlinked: RuleSet,
    /// For each number of wait states, those that count them and may ask for more.
    longer: [RuleSet; LONGEST_GAP as usize],
}

impl Rules {
    /// Selects the rules.
    pub fn new(platform: Platform, caution: Caution) -> Self {
        let family = Family::of(platform.target);
        let rules = rules_of(family);
        let enabled = select(rules, |rule| {
            (platform.xnack || !rule.needs_xnack)
                && (caution == Caution::Disputed || !rule.is_disputed)
                && (platform.wave_size.lanes() == 64 || rule.between != Between::ExecAndResult)
        });
        let unlinked = select(rules, |rule| rule.links.is_empty());
        let longer =
            std::array::from_fn(|gap| select(rules, |it| it.longest_gap() > Some(gap as u8)));
        Self { platform, family, caution, rules, enabled, unlinked, longer }
    }

    /// How many instructions between the two would spare all filler. It is for schedulers, and
    /// leaves out rules that depend on more than the pair's registers.
    pub fn distance(&self, first: &Step, second: &Step) -> u8 {
        let is_simple = |rule: &&Rule| {
            matches!(rule.remedy, Remedy::Nops | Remedy::VectorNops)
                && rule.between == Between::Anything
        };
        let shared = first.hazards.first & second.hazards.second & self.enabled & !self.unlinked;
        let rules = set_bits(shared).map(|at| self.rules[at]).filter(is_simple);
        rules.map(|rule| rule.gap(first, second, self.family)).max().unwrap_or(0)
    }

    /// The rules that `first` starts, but for those whose gaps surely pass within `rest`, the
    /// instructions that follow it in its block.
    #[inline]
    fn started_by(&self, first: &Step, rest: &[&Step]) -> RuleSet {
        let mut undecided = first.hazards.first & self.enabled;
        let mut started = undecided & !self.longer[0];
        for (distance, longer) in self.longer.iter().enumerate() {
            undecided &= longer;
            let Some(next) = rest.get(distance).filter(|_| undecided != 0) else {
                return started | undecided;
            };
            let possible = if first.may_clash(next) { RuleSet::MAX } else { self.unlinked };
            started |= undecided & next.hazards.second & possible;
        }
        started
    }

    fn remedy(&self, remedy: Remedy, missing: u8, second: &Step) -> Vec<Instruction> {
        let platform = self.platform;
        let zero = Value::Integer(0);
        match remedy {
            Remedy::Break => vec![platform.control("s_nop", 0)],
            // Every target honours the low three bits of `s_nop`.
            Remedy::Nops => (0..missing)
                .step_by(8)
                .map(|done| platform.control("s_nop", u16::from((missing - done).min(8)) - 1))
                .collect(),
            Remedy::VectorNops => vec![platform.control("v_nop", 0); missing.into()],
            Remedy::Wait(wait) => wait.instructions(platform),
            Remedy::ScalarWork => {
                Vec::from_iter(platform.build("s_mov_b32", &[Value::Register(null()), zero], 0))
            }
            // With banks, a move from a register to itself may be neither.
            Remedy::VectorWork if platform.target.has(Feature::VgprBanks) => {
                let nowhere = Value::Register(Register::special(Special::Null, 1));
                Vec::from_iter(platform.build("v_cmp_eq_u32", &[nowhere, zero, zero], 0))
            }
            Remedy::VectorWork => {
                let source = second.instruction.and_then(|it| it.operand(Role::Src0));
                Vec::from_iter(source.and_then(|it| platform.build("v_mov_b32", &[it.value; 2], 0)))
            }
        }
    }
}

/// The hazards that `routine` leaves open, each with the least that closes it.
pub fn missing(routine: &Routine, caution: Caution) -> Vec<Finding> {
    let mut rules = Rules::new(routine.platform, caution);
    // Windows that no instruction here could run into would only be carried along.
    rules.enabled &= routine.steps.iter().fold(0, |set, step| set | step.hazards.second);
    let state = |is_callee| State {
        routine,
        rules: &rules,
        windows: Vec::new(),
        scalars: Scalars::new(routine.platform, is_callee),
    };
    routine.track(state(routine.is_callee), state(false))
}

/// The windows that are open on a single path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Trail {
    windows: Vec<Window>,
    scalars: Option<Scalars>,
}

impl Trail {
    pub fn new(platform: Platform) -> Self {
        Self { windows: Vec::new(), scalars: Scalars::new(platform, false) }
    }

    pub fn walk(&mut self, routine: &Routine, steps: Range<usize>, findings: &mut Vec<Finding>) {
        let rules = &Rules::new(routine.platform, Caution::Required);
        let windows = std::mem::take(&mut self.windows);
        let mut state = State { routine, rules, windows, scalars: self.scalars };
        for at in steps {
            state.pass(at, findings);
            // A path goes on in the callee, for which LLVM takes the return address to be ready.
            if routine.steps[at].is(Class::CALL) {
                state.scalars = Scalars::new(routine.platform, true);
            }
        }
        (self.windows, self.scalars) = (state.windows, state.scalars);
    }

    pub fn origins(&mut self) -> impl Iterator<Item = &mut u32> {
        self.windows.iter_mut().map(|window| &mut window.origin)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Window {
    origin: u32,
    rule: u8,
    reach: u8,
    elapsed: u8,
    /// How often the rule's [`Between`] has been seen.
    seen: u8,
}

#[derive(Clone)]
struct State<'a> {
    routine: &'a Routine<'a>,
    rules: &'a Rules,
    windows: Vec<Window>,
    scalars: Option<Scalars>,
}

impl State<'_> {
    fn rule(&self, window: &Window) -> &'static Rule {
        self.rules.rules[usize::from(window.rule)]
    }

    fn first(&self, window: &Window) -> &Step {
        self.routine.steps[window.origin as usize]
    }

    /// How much of a window's gap is missing in front of `step`.
    fn shortfall(&self, window: &Window, step: &Step) -> u8 {
        let rule = self.rule(window);
        let gap = |window| rule.gap(self.first(window), step, self.rules.family);
        let is_armed = match rule.between {
            Between::Anything | Between::AtMostOne(_) => true,
            Between::One(_) => window.seen > 0,
            Between::ExecAndResult => {
                window.seen > 0
                    && self.windows.iter().any(|later| {
                        later.rule == window.rule
                            && later.seen < window.seen
                            && later.elapsed <= 4
                            && (1..=3).contains(&window.elapsed.wrapping_sub(later.elapsed))
                            && gap(later) > 0
                    })
            }
        };
        if is_armed { gap(window).saturating_sub(window.elapsed) } else { 0 }
    }

    fn advance(&mut self, step: &Step) {
        let (rules, steps) = (self.rules.rules, self.routine.steps);
        let caution = self.rules.caution;
        self.windows.retain_mut(|window| {
            let rule = rules[usize::from(window.rule)];
            window.elapsed += rule.progress(step, caution);
            let is_over = match rule.between {
                Between::Anything => false,
                Between::One(class) => {
                    window.seen |= u8::from(step.is(class));
                    false
                }
                Between::AtMostOne(class) => {
                    window.seen += u8::from(step.is(class));
                    window.seen > 1
                }
                Between::ExecAndResult => {
                    window.seen =
                        (window.seen + u8::from(step.is(Class::SALU) && step.writes_exec())).min(8);
                    steps[window.origin as usize].span(Role::Vdst).is_some_and(|it| step.writes(it))
                }
            };
            let is_awaited =
                || matches!(rule.remedy, Remedy::Wait(remedy) if step.wait.implies(remedy));
            window.elapsed < window.reach
                && !is_over
                && !rule.until.is_some_and(|ends| ends(step))
                && !is_awaited()
        });
    }

    fn open(&mut self, at: usize, step: &Step) {
        let graph = self.routine.graph;
        let rest = &self.routine.steps[at + 1..graph.blocks()[graph.block_of(at)].statements.end];
        for index in set_bits(self.rules.started_by(step, rest)) {
            let rule = self.rules.rules[index];
            let (origin, reach) = (at as u32, rule.reach(step));
            let window = Window { origin, rule: index as u8, reach, elapsed: 0, seen: 0 };
            // Windows that distance does not close would pile up, so the new replaces its like.
            if matches!(rule.gap, Gap::Endless)
                || rule.measure == Measure::Instructions(Class::V_NOP)
            {
                let linked = |step: &'_ Step| {
                    let uses =
                        step.uses.iter().filter(|it| rule.links.iter().any(|link| link.0(it)));
                    uses.map(|it| it.span).collect::<smallvec::SmallVec<[_; 4]>>()
                };
                let steps = self.routine.steps;
                self.windows.retain(|old| {
                    old.rule != window.rule || linked(steps[old.origin as usize]) != linked(step)
                });
            }
            self.windows.push(window);
        }
    }

    fn find(&self, at: usize, step: &Step) -> Option<Finding> {
        let concerned = self.windows.iter().filter(|it| step.hazards.second >> it.rule & 1 != 0);
        let short =
            concerned.map(|window| (self.shortfall(window, step), window)).filter(|it| it.0 > 0);
        // A remedy of another kind also provides wait states, so it goes first.
        let worst = short
            .max_by_key(|(missing, it)| (!matches!(self.rule(it).remedy, Remedy::Nops), *missing));
        let (missing, window) = worst?;
        let Rule { name, description, remedy, .. } = *self.rule(window);
        Some(Finding {
            at,
            cause: Some(window.origin as usize),
            problem: Problem::Hazard(Hazard { name, description }),
            repair: Repair::Code(self.rules.remedy(remedy, missing, step)),
        })
    }
}

impl Tracker for State<'_> {
    fn join(&mut self, other: &Self) -> bool {
        let mut has_changed = false;
        for theirs in &other.windows {
            let key = |window: &Window| (window.origin, window.rule, window.seen);
            match self.windows.iter_mut().find(|ours| key(ours) == key(theirs)) {
                Some(ours) if ours.elapsed <= theirs.elapsed => continue,
                Some(ours) => ours.elapsed = theirs.elapsed,
                None => self.windows.push(*theirs),
            }
            has_changed = true;
        }
        if let (Some(ours), Some(theirs)) = (&mut self.scalars, &other.scalars) {
            has_changed |= ours.join(theirs);
        }
        has_changed
    }

    fn pass(&mut self, at: usize, findings: &mut Vec<Finding>) {
        let step = self.routine.steps[at];
        if let Some(scalars) = &mut self.scalars {
            findings.extend(scalars.pass(self.routine, at));
            if step.is(Class::WAIT | Class::WAIT_ALU) {
                scalars.wait(step.wait);
            }
        }
        if !self.windows.is_empty() {
            while let Some(finding) = self.find(at, step) {
                let fillers = finding.repair.instructions(self.routine.platform);
                assert!(!fillers.is_empty(), "{} has no remedy here", finding.problem);
                fillers.into_iter().for_each(|filler| self.advance(&Step::new(filler)));
                findings.push(finding);
            }
            self.advance(step);
        }
        if step.is(Class::CALL | Class::OPAQUE) {
            self.windows.clear();
        } else if step.hazards.first & self.rules.enabled != 0 {
            self.open(at, step);
        }
    }
}
