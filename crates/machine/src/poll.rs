//! The comparisons on which PM4 and SDMA packets wait.

use std::cmp::Ordering;

/// Whether a wait is over, by its function's number, given how the word in memory compares with the
/// reference. `None` for the reserved number.
pub(crate) fn is_satisfied(function: u32, order: Ordering) -> Option<bool> {
    let outcomes = [
        true,
        order.is_lt(),
        order.is_le(),
        order.is_eq(),
        order.is_ne(),
        order.is_ge(),
        order.is_gt(),
    ];
    outcomes.get(function as usize).copied()
}
