from tests.fuzz import clusters, frames, keys, states, tensors

FUZZERS = {
    "tensors": tensors.fuzz,
    "frames": frames.fuzz,
    "keys": keys.fuzz,
    "clusters": clusters.fuzz,
    "states": states.fuzz,
}
