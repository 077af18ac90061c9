import time


def wait_until(condition, what="", timeout=60):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up after {timeout} s of waiting for {what or condition}")
        time.sleep(0.02)
    return value
