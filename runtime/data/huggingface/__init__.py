"""Loaders under Hugging Face's Accelerate and Trainer. Each is imported when first asked for."""

from typing import TYPE_CHECKING

from runtime.exports import lazy_exports

if TYPE_CHECKING:
    from runtime.data.huggingface.mixin import TrainerMixin
    from runtime.data.huggingface.prepared import prepare
    from runtime.data.huggingface.trainer import Trainer

__all__ = ["Trainer", "TrainerMixin", "prepare"]
__getattr__ = lazy_exports(__name__, __all__, ".prepared", ".mixin", ".trainer")
