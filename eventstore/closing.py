"""The `with` statement, for anything that has a `close`."""

from typing import Self


class Closing:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        raise NotImplementedError
