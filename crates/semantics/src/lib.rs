//! The wave IR, and what each AMD GPU instruction means in it.
