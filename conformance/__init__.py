"""Runs real ROCm test suites and software stacks on the emulator. See docs/conformance.md."""
