"""What lets a `transformers.Trainer`, or any subclass of it, read a `Dataset`."""

from collections.abc import Iterator, Mapping
from typing import Any

from runtime.data.dataset import Dataset
from runtime.data.errors import StateError
from runtime.data.huggingface.prepared import PreparedLoader
from runtime.data.lanes.plan import known_length
from runtime.data.loader.loader import Loader

_STATE_KEY = "PerdureLoader"  # In trainer_state.json, so that it is there if the checkpoint is.
_WORKERS = 2


class TrainerMixin:
    """List it first: `class MyTrainer(TrainerMixin, Seq2SeqTrainer)`.

    `train_dataset` may then be a `Dataset`, or a `Loader` that you have made. A dataset of unknown
    length repeats until `max_steps`. `loader_options` are more arguments for its `Loader`.
    """

    accelerator: Any
    args: Any
    data_collator: Any
    eval_dataset: Any
    state: Any
    train_dataset: Any
    _train_batch_size: int

    def __init__(
        self, *arguments: Any, loader_options: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        self._loader_options = dict(loader_options or {})
        self._training: _Training | None = None
        self._evaluating: dict[Dataset, _Prepared] = {}
        super().__init__(*arguments, **options)

    def train(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._stock.train(*arguments, **options)
        finally:
            if self._training is not None and isinstance(self.train_dataset, Dataset):
                self._training.loader.close()

    def get_train_dataloader(self) -> Any:
        dataset = loader = self.train_dataset
        if isinstance(dataset, Dataset):
            options = {"repeat": known_length(dataset._recipe) is None, **self._loader_options}
            if "global_batch_size" not in options:
                options.setdefault("batch_size", self._train_batch_size)
            loader = self._loader(dataset, "Training", options)
        if not isinstance(loader, Loader):
            return self._stock.get_train_dataloader()
        self._training = _Training(self, loader)
        return self._training

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Training):
            return dataloader  # It seeks by itself.
        return self._stock.get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        is_ours = isinstance(dataset, Dataset)
        return (
            self._evaluation(dataset) if is_ours else self._stock.get_eval_dataloader(eval_dataset)
        )

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Dataset):
            raise TypeError(
                "predict promises the dataset's order, and each rank of a Loader reads a stretch "
                "of its own. Pass it a map-style dataset, such as list(dataset)."
            )
        return self._stock.get_test_dataloader(test_dataset)

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        # No public hook runs on every rank before every kind of save.
        if self._training is not None:
            self.state.stateful_callbacks[_STATE_KEY] = self._training.state_dict()
        self._stock._save_checkpoint(*arguments, **options)

    @property
    def _stock(self) -> Any:
        return super()

    def _evaluation(self, dataset: Dataset) -> Any:
        if dataset not in self._evaluating:
            kept = {k: v for k, v in self._loader_options.items() if k in ("fork", "dispatcher")}
            options = {"batch_size": self.args.eval_batch_size, **kept}
            loader = self._loader(dataset, "Evaluation", options)
            self._evaluating[dataset] = _Prepared(self.accelerator, loader, skips_empty=False)
        self._evaluating[dataset].loader._cursor.go_to_epoch(0)
        self.gather_function = self.accelerator.gather_for_metrics
        return self._evaluating[dataset]

    def _loader(self, dataset: Dataset, description: str, options: dict[str, Any]) -> Loader:
        collator = self._stock._get_collator_with_removed_columns(self.data_collator, description)
        from_arguments = {
            "collate_fn": collator,
            "drop_last": self.args.dataloader_drop_last,
            "num_workers": self.args.dataloader_num_workers or _WORKERS,
            "pin_memory": self.args.dataloader_pin_memory and self.args.device.type != "cpu",
        }
        return Loader(dataset, **from_arguments | options)


class _Prepared(PreparedLoader):
    def __init__(self, accelerator: Any, loader: Loader, *, skips_empty: bool) -> None:
        super().__init__(accelerator, loader, skips_empty=skips_empty)
        self.dataset = loader._cursor.dataset


class _Training(_Prepared):
    def __init__(self, trainer: TrainerMixin, loader: Loader) -> None:
        super().__init__(trainer.accelerator, loader, skips_empty=True)
        self._trainer, self._has_begun = trainer, False

    def set_epoch(self, epoch: int) -> None:
        """The Trainer works epochs out from its step, and the loader's position knows better."""

    def __iter__(self) -> Iterator[Any]:
        state, is_first, self._has_begun = self._trainer.state, not self._has_begun, True
        if is_first and state.global_step and not self._trainer.args.ignore_data_skip:
            if _STATE_KEY not in state.stateful_callbacks:
                raise StateError(
                    "the checkpoint has no loader's position, so it was not saved by this Trainer. "
                    "To go on from the start of the data, pass ignore_data_skip=True."
                )
            self.load_state_dict(state.stateful_callbacks[_STATE_KEY])
        return super().__iter__()
