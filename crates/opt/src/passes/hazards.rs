//! Fills the gaps that hazards need.

use wavesmith_analysis::hazards::{self, Caution};

use crate::{Function, Hold, Result};

pub(crate) fn insert(function: &mut Function) -> Result<()> {
    let flow = function.flow();
    let mut findings = hazards::missing(&flow.routine(), Caution::Disputed);
    // Where nothing can be inserted, only what is surely needed is an error.
    if findings.iter().any(|it| flow.node(it.at).hold == Hold::Glued) {
        findings.retain(|it| flow.node(it.at).hold != Hold::Glued);
        let required = hazards::missing(&flow.routine(), Caution::Required);
        findings.extend(required.into_iter().filter(|it| flow.node(it.at).hold == Hold::Glued));
        findings.sort_by_key(|it| it.at);
    }
    let repairs = flow.repairs(findings);
    function.insert(repairs)
}
