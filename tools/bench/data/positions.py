"""The state that reading far would give, without the minutes of reading."""

from typing import Any

from runtime.data import Loader
from runtime.data.lanes.position import Lanes


def state_at(loader: Loader, fraction: float) -> dict[str, Any]:
    view = loader._cursor.view
    start, count = view.start_of(0), int(fraction * (view.length or 0))
    if isinstance(start, Lanes):
        return view.save(start._replace(lanes={0: view.current.plan.after(0, count, 0, 1)}))
    return view.save(start._replace(plan=view.current.layout.slice(start.plan, count, 2**62)))
