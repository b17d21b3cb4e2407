"""``.prob`` methods: saving."""

import os
from pathlib import Path

from xclimprob.accessor.base import AccessorBase


class SavingMethods(AccessorBase):
    """Writing files."""

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        overwrite: bool = False,
        restart: bool | None = None,
        progress: bool | None = None,
    ) -> Path:
        """Write a file whole or not at all, and return its path.

        A lazy result is computed chunk by chunk in bounded memory, on whatever dask scheduler is
        active. If the job is killed, the same call made again keeps the finished chunks.

        Parameters
        ----------
        path
            Its ending picks the format: ``.nc`` (compressed CF NetCDF), ``.zarr``, ``.csv``
            (tidy, without a forecast's training data) or ``.tsv`` (CPT v10 text, which holds a
            forecast as its tercile probabilities).
        format
            ``"netcdf"``, ``"zarr"``, ``"csv"`` or ``"cpt"``, for a path with another ending.
        overwrite
            Earlier results are replaced without this. It allows replacing what may be an input:
            a file that this process has opened, or gridded data from another program.
        restart
            Discard the chunks of an unfinished save. Without it, a save whose inputs or options
            have changed since is refused.
        progress
            Show or hide the progress bar. By default it appears after two seconds.
        """
        from xclimprob.io.save.saving import save

        return save(
            self._obj, path, format=format, overwrite=overwrite, restart=restart, progress=progress
        )
