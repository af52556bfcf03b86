//! Build, test and debug AMD GPU code with no GPU.
