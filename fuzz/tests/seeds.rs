//! Each fuzz target on its seeds, and on a few mutants of them.

use fastrand::Rng;
use wavesmith_fuzz::TARGETS;

#[test]
fn seeds_are_accepted_and_their_mutants_are_harmless() {
    let mut rng = Rng::with_seed(1);
    for target in TARGETS {
        let (seeds, mut accepted) = ((target.seeds)(), 0);
        for _ in 0..60 {
            let mut bytes = rng.choice(&seeds).unwrap().clone();
            accepted += usize::from((target.run)(&bytes));
            for _ in 0..rng.usize(1..4) {
                let place = rng.usize(..bytes.len());
                bytes[place] ^= 1 << rng.u8(0..8);
            }
            (target.run)(&bytes);
        }
        assert!(accepted > 15, "{} accepts only {accepted} of 60 seeds", target.name);
    }
}
