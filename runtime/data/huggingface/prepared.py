"""A loader that Accelerate takes for one of its own."""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from runtime.data.loader.loader import Loader


def prepare(accelerator: Any, loader: Loader) -> "PreparedLoader":
    """In place of `accelerator.prepare`. `save_state` then holds the loader, on every rank."""
    if not isinstance(loader, Loader):
        raise TypeError(f"prepare takes an Accelerator and a Loader, not a {type(loader).__name__}")
    prepared = PreparedLoader(accelerator, loader, skips_empty=False)
    accelerator.register_for_checkpointing(prepared)
    return prepared


class PreparedLoader:
    """Gives batches on the accelerator's device. Other attributes are the loader's."""

    remainder = 0  # Accelerate would drop repeats from a gather's end, and ours are inside it.

    def __init__(self, accelerator: Any, loader: Loader, *, skips_empty: bool) -> None:
        self.loader, self.end_of_dataloader = loader, False
        self._accelerator, self._in_step = accelerator, loader._in_step
        self._skips_empty = skips_empty
        if "gather_for_metrics" not in vars(accelerator):
            gather = accelerator.gather_for_metrics
            accelerator.gather_for_metrics = functools.partial(
                _without_repeats, accelerator, gather
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __enter__(self) -> "PreparedLoader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.loader.close()

    def __len__(self) -> int:
        return len(self._in_step)

    def __iter__(self) -> Iterator[Any]:
        accelerator, in_step = self._accelerator, self._in_step
        # Only by reading ahead can it tell Accelerate that a batch is the last.
        is_ahead = not (in_step.has_length or in_step.cursor.settings.repeat)
        is_training = self._skips_empty  # A Trainer gathers nothing from its training batches.
        batches = in_step.batches(
            skips_empty=self._skips_empty, same_sizes=not is_training, reads_ahead=lambda: is_ahead
        )
        pairs = itertools.pairwise(itertools.chain(batches, [self])) if is_ahead else None
        send = importlib.import_module("accelerate.utils").send_to_device
        self.end_of_dataloader = False
        accelerator.gradient_state._add_dataloader(self)
        try:
            with closing(batches):
                for batch, following in pairs or zip(batches, itertools.repeat(None)):
                    self.end_of_dataloader = in_step.is_last or following is self
                    yield send(batch, accelerator.device) if accelerator.device_placement else batch
            in_step.stop_reading_ahead()
        finally:
            accelerator.gradient_state._remove_dataloader(self)

    def state_dict(self) -> dict[str, Any]:
        """All ranks' positions. Every rank has to call it."""
        return self._in_step.state_dict()

    def load_state_dict(self, state: Any, *, strict: bool = True) -> None:
        self.loader.load_state_dict(state, strict=strict)

    def real_rows(self) -> list[int] | None:
        """Of all ranks' last batches, one after another, if some rank has repeats in its own."""
        sizes = self._in_step.last_sizes
        if not self.end_of_dataloader or len(set(sizes)) < 2:
            return None
        return [rank * max(sizes) + row for rank, size in enumerate(sizes) for row in range(size)]


def _without_repeats(
    accelerator: Any, gather: Callable[..., Any], *arguments: Any, **options: Any
) -> Any:
    gathered, active = gather(*arguments, **options), accelerator.gradient_state.active_dataloader
    if not isinstance(active, PreparedLoader) or (rows := active.real_rows()) is None:
        return gathered
    sizes = active._in_step.last_sizes
    count, utils = len(sizes) * max(sizes), importlib.import_module("accelerate.utils")
    if isinstance(gathered, list) and not any(map(utils.is_torch_tensor, gathered)):
        return [gathered[row] for row in rows] if len(gathered) == count else gathered
    return utils.recursively_apply(lambda t: t[rows] if len(t) == count else t, gathered)
