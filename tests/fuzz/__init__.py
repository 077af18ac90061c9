"""Seeded fuzzers for the decoders that we wrote. docs/testing.md describes them."""
