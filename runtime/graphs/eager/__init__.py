"""TensorFlow 2's eager service: ops, functions and handles within a context."""
