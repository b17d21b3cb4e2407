"""Progress bars, on standard error."""

import sys
from typing import Any

from xclimprob.engine.scheduler import setting

_PATIENCE_SECONDS = 2


def progress_bar(label: str, total: int, shown: bool | None, *, done: int = 0) -> Any:
    """A tqdm bar. If ``shown`` is None it appears only when the work turns out to be slow.

    Setting ``xclimprob.progress`` to False in dask's configuration hides every bar.
    """
    from tqdm import tqdm

    return tqdm(
        desc=label,
        total=total,
        initial=done,
        disable=shown is False or not setting("progress", True),
        delay=0 if shown else _PATIENCE_SECONDS,
        # A job's log should not fill with redrawn bars.
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,
        maxinterval=60,
        bar_format="{desc}: {percentage:3.0f}% |{bar:24}| {elapsed} < {remaining}",
    )
