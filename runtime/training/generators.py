"""The random generators that a step may draw from without naming them."""

import pickle
import random
from typing import Any

import numpy as np
import torch


def capture(device: Any) -> bytes:
    own = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
    tensors = [
        each if each is None else bytes(each.numpy()) for each in (torch.get_rng_state(), own)
    ]
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False), *tensors))


def restore(device: Any, captured: bytes) -> None:
    python, numpy, cpu, own = pickle.loads(captured)
    random.setstate(python)
    np.random.set_state(numpy)
    torch.set_rng_state(_tensor(cpu))
    if own is not None and device.type != "cpu":
        torch.get_device_module(device).set_rng_state(_tensor(own), device)


def _tensor(data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
