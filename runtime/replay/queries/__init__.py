"""The questions that replay answers, each for every role."""
