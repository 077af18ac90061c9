"""Small changes to valid inputs, which reach further into a decoder than noise does."""

import copy

import numpy as np

EDGES = [
    *(0, 1, 2, -1, -2, 33, 65, 127, 128, 255, 256, 65_535, 65_536, 10**6),
    *(2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)),
]
_ODD_TEXT = [
    "",
    " ",
    "\n",
    "\0",
    "é",
    "²",
    "\u0663",
    "\ud800",
    "\ufeff",
    "-",
    "0x",
    "_",
    "%s",
    "{}",
]
_ODD_VALUES = [
    *EDGES,
    *_ODD_TEXT,
    *(None, True, False, 1.0, 0.5, 1e300, float("nan"), float("inf"), 2**64, 10**400),
    *([], {}, [[]], [None], {"": {}}, "7", "x" * 3000),
]
# What a checkpoint library may make of plain data.
_FOREIGN_VALUES = [b"1", (), (1,), np.int64(1), np.array([1, 1]), np.array([]), {1: 2}, 10**5000]


def _edit(random, data, insertion):
    start = random.randint(0, len(data))
    end = min(len(data), start + random.choice([0, 1, 1, 2, 8, 64]))
    match random.randrange(6):
        case 0:
            return data[:start] + data[end:]
        case 1:
            return data[:start]
        case 2:
            return data[:start] + data[start:end] * random.choice([2, 3, 100]) + data[end:]
        case 3:
            return data[:start] + insertion + data[end:]
    return data[:start] + insertion + data[start + len(insertion) :]


def mutate_bytes(random, data):
    if data and random.random() < 0.3:
        at = random.randrange(len(data))
        return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
    edge = random.choice(EDGES).to_bytes(8, "little", signed=True)
    return _edit(random, data, random.choice([edge, edge[:1], random.randbytes(1), b"\xff" * 10]))


def mutate_text(random, text, words=()):
    insertions = [
        random.choice(_ODD_TEXT),
        str(random.choice(EDGES)),
        chr(random.randrange(32, 127)),
        random.choice(words or _ODD_TEXT) * random.choice([1, 1, 1, 5000]),
    ]
    return _edit(random, text, random.choice(insertions))


def mutate_tree(random, tree, *, foreign=False):
    """Change one place in nested lists and dicts. Unless `foreign`, JSON can hold the result."""
    root = [copy.deepcopy(tree)]
    places = list(_places(root))
    parent, key = random.choice(places)
    value = parent[key]
    match random.randrange(8):
        case 0 if parent is not root:
            del parent[key]
        case 1 if isinstance(parent, list) and parent is not root:
            parent.insert(key, copy.deepcopy(value))
        case 1 if isinstance(key, str):
            parent[mutate_text(random, key)] = parent.pop(key)
        case 2:
            other, other_key = random.choice(places)
            parent[key] = copy.deepcopy(other[other_key])
        case 3 | 4 | 5 if type(value) is int:
            parent[key] = random.choice([value - 1, value + 1, random.choice(EDGES)])
        case 3 | 4 | 5 if isinstance(value, str):
            parent[key] = mutate_text(random, value)
        case 6 if foreign:
            parent[key] = random.choice(_FOREIGN_VALUES)
        case _:
            parent[key] = copy.deepcopy(random.choice(_ODD_VALUES))
    return root[0]


def _places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])
