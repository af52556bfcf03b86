//! Wrong usage.

use crate::support::{Outcome, wavesmith};

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    let cases: [(&[&str], &str); 5] = [
        (&["frobnicate"], "frobnicate"),
        (&["run"], "PROGRAM"),
        (&["run", "--threads", "0", "--", "true"], "--threads"),
        (&["run", "--engine", "sse", "--", "true"], "interpreter"),
        (&["run", "--timeout", "NaN", "--", "true"], "positive number of seconds"),
    ];
    for (arguments, cause) in cases {
        Outcome::of(wavesmith().args(arguments)).exits_with(2).reports(&[cause]);
    }
}
