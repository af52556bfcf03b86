//! Counts a topology's parts, and checks that its links join parts that exist.

use std::num::NonZeroU16;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::ConfigError;
use super::expression::{Variables, evaluate};
use super::schema::{Component, ForRange, Link, Topology};

/// The largest GPU has about 300 components and 1,100 links.
const MAX_COMPONENTS: usize = 20_000;
const MAX_LINKS: u64 = 200_000;
const MAX_NAME_BYTES: usize = 256;
const MAX_RANGES: usize = 16;

/// Types that only the timing model has a use for.
const PASSIVE_TYPES: [&str; 8] = [
    "soc",
    "composite",
    "gpu_memory",
    "iod",
    "l2_cache",
    "memory_side_cache",
    "hbm_controller",
    "command_processor",
];

/// What every compute unit has.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct UnitLimits {
    pub wave_slots: Option<NonZeroU16>,
    pub vgprs_per_wave: Option<NonZeroU16>,
    pub lds_kib: Option<NonZeroU16>,
}

#[derive(Default)]
pub(super) struct Census {
    pub dies: u32,
    pub engines: u32,
    pub compute_units: u32,
    pub limits: Option<UnitLimits>,
    /// The dotted path of each component, from below the root.
    paths: FxHashSet<String>,
}

pub(super) fn survey(topology: &Topology) -> Result<Census, ConfigError> {
    let mut census = Census::default();
    census.add(&topology.root, &[String::new()], "topology.root")?;
    if census.compute_units == 0 {
        return Err(ConfigError::new("topology.root", "it has no compute_unit"));
    }
    let mut budget = MAX_LINKS;
    for (index, link) in topology.links.iter().enumerate() {
        let checked = census.check_link(link, &topology.root.name, &mut budget);
        checked.map_err(|cause| ConfigError::new(format!("topology.links[{index}]"), cause))?;
    }
    Ok(census)
}

/// `cu[0:2]` is `cu0` and `cu1`.
fn expand(name: &str) -> Result<Vec<String>, String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("a name has at most {MAX_NAME_BYTES} bytes"));
    }
    let Some((stem, range)) = name.split_once('[') else { return Ok(vec![name.into()]) };
    let parse = || {
        let (start, end) = range.strip_suffix(']')?.split_once(':')?;
        Some::<Range<u16>>(start.trim().parse().ok()?..end.trim().parse().ok()?)
    };
    let range = parse().filter(|range| !range.is_empty());
    let range = range.ok_or_else(|| format!("{name:?} has no range such as cu[0:4]"))?;
    Ok(range.map(|index| format!("{stem}{index}")).collect())
}

fn unit_limits(unit: &Component, at: &str) -> Result<UnitLimits, ConfigError> {
    let mut limits = UnitLimits::default();
    for (index, setting) in unit.config.iter().enumerate() {
        let limit = match setting.key.as_str() {
            "num_wf_slots" => &mut limits.wave_slots,
            "vgprs_per_wf" => &mut limits.vgprs_per_wave,
            "lds_size_kb" => &mut limits.lds_kib,
            _ => continue,
        };
        *limit = Some(setting.value.trim().parse().map_err(|_| {
            let cause = format!("{:?} is not a number from 1 to 65535", setting.value);
            ConfigError::new(format!("{at}.config[{index}].value"), cause)
        })?);
    }
    Ok(limits)
}

impl Census {
    /// Adds `component`, whose instances have these paths. The JSON parser limits the depth.
    fn add(
        &mut self,
        component: &Component,
        paths: &[String],
        at: &str,
    ) -> Result<(), ConfigError> {
        let count = paths.len() as u32;
        match component.kind.as_str() {
            "xcd" => self.dies += count,
            "shader_engine" => self.engines += count,
            "compute_unit" => {
                self.compute_units += count;
                let limits = unit_limits(component, at)?;
                if *self.limits.get_or_insert(limits) != limits {
                    let cause = "all compute units must have the same limits";
                    return Err(ConfigError::new(format!("{at}.config"), cause));
                }
            }
            kind if PASSIVE_TYPES.contains(&kind) => {}
            kind => {
                return Err(ConfigError::new(
                    format!("{at}.type"),
                    format!("unknown type {kind:?}"),
                ));
            }
        }
        for (index, child) in component.children.iter().enumerate() {
            let at = format!("{at}.children[{index}]");
            let bad_name = |cause| ConfigError::new(format!("{at}.name"), cause);
            let names = expand(&child.name).map_err(bad_name)?;
            if self.paths.len() + paths.len() * names.len() > MAX_COMPONENTS {
                return Err(bad_name(format!("there are over {MAX_COMPONENTS} components")));
            }
            let under = |parent| names.iter().map(move |name| format!("{parent}.{name}"));
            let children: Vec<_> = paths.iter().flat_map(under).collect();
            if let Some(twin) = children.iter().find(|&path| !self.paths.insert(path.clone())) {
                return Err(bad_name(format!("there are two components {:?}", &twin[1..])));
            }
            self.add(child, &children, &at)?;
        }
        Ok(())
    }

    fn check_link(&self, link: &Link, root: &str, budget: &mut u64) -> Result<(), String> {
        let (from, to) = match link.pattern.as_str() {
            "" => (link.src.as_str(), link.dst.as_str()),
            pattern => pattern.split_once("->").ok_or("its pattern has no `->`")?,
        };
        if link.for_ranges.len() > MAX_RANGES || from.len().max(to.len()) > MAX_NAME_BYTES {
            return Err(format!(
                "it has over {MAX_RANGES} ranges or {MAX_NAME_BYTES} bytes in an end"
            ));
        }
        let len = |range: &ForRange| u64::from(range.end.saturating_sub(range.start));
        let count = link.for_ranges.iter().map(len).fold(1, u64::saturating_mul);
        *budget = budget.checked_sub(count).ok_or(format!("there are over {MAX_LINKS} links"))?;
        for mut number in 0..count {
            let mut variables = Vec::new();
            for range in &link.for_ranges {
                variables.push((
                    range.var_name.as_str(),
                    (u64::from(range.start) + number % len(range)) as i64,
                ));
                number /= len(range);
            }
            if link.where_expr.is_empty() || evaluate(&link.where_expr, &variables)? != 0 {
                self.check_port(from.trim(), root, &variables)?;
                self.check_port(to.trim(), root, &variables)?;
            }
        }
        Ok(())
    }

    /// A port is a component's path and a name. Components may have parts that no file lists.
    fn check_port(&self, port: &str, root: &str, variables: &Variables) -> Result<(), String> {
        let mut pieces = port.split(['[', ']']);
        let mut path = format!(".{}", pieces.next().unwrap_or_default());
        while let Some(index) = pieces.next() {
            path += &evaluate(index, variables)?.to_string();
            path += pieces.next().ok_or_else(|| format!("{port:?} lacks a `]`"))?;
        }
        let path =
            path[1..].strip_prefix(root).filter(|rest| rest.starts_with('.')).unwrap_or(&path);
        let owner = path.rsplit_once('.').map_or("", |(owner, _)| owner);
        let is_built_in =
            |(outer, part)| matches!(part, "msc" | "hbm") && self.paths.contains(outer);
        if self.paths.contains(owner) || owner.rsplit_once('.').is_some_and(is_built_in) {
            return Ok(());
        }
        Err(format!("{:?} is not a port of any component", &path[1..]))
    }
}
