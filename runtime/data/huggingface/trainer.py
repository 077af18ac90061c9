"""The stock Trainer, with the mixin."""

import transformers

from runtime.data.huggingface.mixin import TrainerMixin


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, whose `train_dataset` may be a `Dataset`. Resuming then seeks."""
