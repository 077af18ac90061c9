"""A small training job and the means to run it, for the demo, the crash test and benchmarks."""
