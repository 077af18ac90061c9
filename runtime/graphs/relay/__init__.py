"""Hides a worker's restarts from stock TensorFlow, which never sends anything twice.

A stock task hands over each tensor once, so whoever pulls it must outlive the worker. The relay
therefore stands in for the worker in both directions, and keeps a step's tensors until it ends:

    stock task ── run ──► relay ── Advance: the call, and what was pulled ──► worker
               ◄─ pulls ─►      ◄─ what was sent, what is wanted, the answer ─

Each `Advance` says all that the relay has and is fetching, so a restarted worker needs nothing
else. It runs the step again from the start, or answers from the step's record if that committed.
"""
