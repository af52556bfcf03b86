//! Which dispatches and workgroups the user wants looked at.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavesmith_object::{demangle, is_spelt};

/// Kernels, dispatches and workgroups. An empty list stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Symbols or names in the source, in which `*` stands for any text.
    pub kernels: Vec<String>,
    /// Places among the dispatches of those kernels in one process, counted from 1.
    pub dispatches: Vec<Interval>,
    /// Boxes in the grid.
    pub workgroups: Vec<WorkgroupBox>,
}

impl Selection {
    /// Whether it has the kernel with this symbol. This demangles, so keep the answer.
    pub fn has_kernel(&self, symbol: &str) -> bool {
        let has = |pattern: &String| {
            is_spelt(symbol, pattern)
                || pattern.contains('*')
                    && spellings(symbol).iter().any(|name| fits_pattern(pattern, name))
        };
        self.kernels.is_empty() || self.kernels.iter().any(has)
    }

    /// Whether it has the dispatch that is in this place among those of its kernels.
    pub fn has_dispatch(&self, place: u64) -> bool {
        self.dispatches.is_empty() || self.dispatches.iter().any(|some| some.contains(place))
    }

    /// Whether it has the workgroup with this id.
    #[inline]
    pub fn has_workgroup(&self, id: [u32; 3]) -> bool {
        self.workgroups.is_empty() || self.workgroups.iter().any(|some| some.contains(id))
    }

    /// Whether it has any workgroup of a grid with so many along each axis.
    pub fn meets(&self, grid: [u32; 3]) -> bool {
        let meets = |some: &WorkgroupBox| (0..3).all(|i| some.0[i].first < grid[i].into());
        self.workgroups.is_empty() || self.workgroups.iter().any(meets)
    }
}

/// A kernel's symbol, its signature, and its bare name.
fn spellings(symbol: &str) -> [String; 3] {
    let full = demangle(symbol);
    let full = full.strip_prefix("void ").unwrap_or(&full);
    let bare = full.split(['<', '(']).next().unwrap_or(full);
    [symbol, full, bare].map(str::to_owned)
}

/// Whether `text` is `pattern` with some text for each `*`.
pub fn fits_pattern(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or(""), pieces.next_back().unwrap_or(""));
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.is_some_and(|middle| {
        pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}

/// Numbers from one to another, inclusive: `3`, `3-7`, or `3-` for all from there on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    /// The lowest.
    pub first: u64,
    /// The highest.
    pub last: u64,
}

impl Interval {
    /// Whether `number` is one of them.
    #[inline]
    pub fn contains(self, number: u64) -> bool {
        (self.first..=self.last).contains(&number)
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| {
            let expected = || format!("expected a number or a range such as 2-5, not {text:?}");
            part.trim().parse().map_err(|_| expected())
        };
        let (first, last) = match text.trim().split_once('-') {
            Some((first, "")) => (number(first)?, u64::MAX),
            Some((first, last)) => (number(first)?, number(last)?),
            None => (number(text)?, number(text)?),
        };
        if first <= last { Ok(Self { first, last }) } else { Err(format!("{text} runs backwards")) }
    }
}

/// Workgroup ids along each axis, such as `0-3,2`. An axis that is left out means 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkgroupBox(pub [Interval; 3]);

impl WorkgroupBox {
    #[inline]
    fn contains(&self, id: [u32; 3]) -> bool {
        self.0.iter().zip(id).all(|(axis, id)| axis.contains(id.into()))
    }
}

impl FromStr for WorkgroupBox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut axes = text.split(',');
        let mut next = || axes.next().unwrap_or("0").parse();
        let all = Self([next()?, next()?, next()?]);
        axes.next().map_or(Ok(all), |_| Err("there are at most three dimensions".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_go_by_symbol_name_or_pattern() {
        // void ns::scale<float>(float*)
        let has = |pattern: &str| {
            let selection = Selection { kernels: vec![pattern.into()], ..Selection::default() };
            selection.has_kernel("_ZN2ns5scaleIfEEvPT_")
        };
        for pattern in ["_ZN2ns5scaleIfEEvPT_", "ns::scale", "ns::scale<float>", "*scale", "n*l*"] {
            assert!(has(pattern), "{pattern}");
        }
        for pattern in ["ns::scal", "ns::scale<int>", "scale*", "*scale*scale*", "ns::s*::scale"] {
            assert!(!has(pattern), "{pattern}");
        }
    }

    #[test]
    fn workgroups_are_boxes() {
        let workgroups = ["1-2,3-", " 7 "].map(|text| text.parse().unwrap()).into();
        let selection = Selection { workgroups, ..Selection::default() };
        let ids = [[1, 3, 0], [2, 99, 0], [7, 0, 0], [0, 3, 0], [1, 2, 0], [1, 3, 1], [7, 1, 0]];
        assert_eq!(ids.map(|id| u8::from(selection.has_workgroup(id))), [1, 1, 1, 0, 0, 0, 0]);
        assert!(selection.meets([2, 4, 1]) && !selection.meets([7, 3, 9]));
        for bad in ["", "-1", "3-2", "1,2,3,4", "x"] {
            assert!(bad.parse::<WorkgroupBox>().is_err(), "{bad}");
        }
    }
}
