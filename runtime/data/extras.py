"""Optional packages, imported when a source first needs one."""

import importlib
from typing import Any

_EXTRAS = {"pyarrow": "parquet", "fsspec": "s3", "s3fs": "s3", "ray": "ray", "cryptography": "ray"}


def optional(module: str, needed_for: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"{needed_for} needs {package}, on the trainer and on each data worker. "
            f"Install it with: pip install 'perdure[{_EXTRAS[package]}]'",
            name=package,
        ) from None
