//! The versions of a GPU's hardware blocks, by which clients other than ROCr pick register layouts.

use wavesmith_isa::Target;

type Version = (u32, u32, u32);

/// The ids of the graphics and compute core, the first copy engine and the bus interface.
const HARDWARE_IDS: [u32; 3] = [11, 42, 108];

/// Each row serves the targets from its own version up to the next row's.
const ROWS: [(Version, [Version; 3]); 9] = [
    ((9, 0, 8), [(9, 4, 1), (4, 2, 2), (7, 4, 1)]),
    ((9, 0, 10), [(9, 4, 2), (4, 4, 0), (7, 4, 4)]),
    ((9, 4, 2), [(9, 4, 3), (4, 4, 2), (7, 9, 0)]),
    ((9, 5, 0), [(9, 5, 0), (4, 4, 5), (7, 9, 1)]),
    ((10, 1, 0), [(10, 1, 10), (5, 0, 0), (2, 3, 0)]),
    ((10, 3, 0), [(10, 3, 0), (5, 2, 0), (3, 3, 0)]),
    ((11, 0, 0), [(11, 0, 0), (6, 0, 0), (4, 3, 0)]),
    ((11, 5, 0), [(11, 5, 0), (6, 1, 0), (7, 11, 0)]),
    ((12, 0, 0), [(12, 0, 0), (7, 0, 0), (6, 3, 1)]),
];

/// Each block's hardware id and version. Older GPUs do not list theirs.
pub fn of(target: Target) -> impl Iterator<Item = (u32, Version)> {
    let row = ROWS.into_iter().rfind(|(first, _)| *first <= target.version());
    row.into_iter().flat_map(|(_, versions)| HARDWARE_IDS.into_iter().zip(versions))
}
