"""The one parallel map: in this thread, in a pool of threads, or on an existing Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import rasterio
from tqdm import tqdm

from orsikit.errors import OrsiError, collecting

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_PER_THREAD = 2  # in flight at a time, which bounds the results held in memory
READER_THREADS = min(8, os.cpu_count() or 1)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 0, scheduler: str | None = None
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order, working a few items ahead. Closing it cancels those.

    Args:
        function: For a cluster it is pickled with the items, so both should hold absolute paths and options rather
            than open files or models.
        items: They are taken as needed, and may be endless.
        threads: How many work side by side; 0 for the calling thread.
        scheduler: A Dask scheduler's address, to use in place of threads. A lost worker's items are run again.

    Yields:
        Each item's result.
    """
    if scheduler is not None:
        with _connect(scheduler) as client:
            client.wait_for_workers(1)
            futures = (client.submit(function, item, pure=False) for item in items)
            yield from _in_order(futures, lambda: sum(client.nthreads().values()))
    elif threads:
        pool = ThreadPoolExecutor(threads)
        try:
            yield from _in_order((pool.submit(function, item) for item in items), lambda: threads)
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield from map(function, items)


def on_each_worker(function: Callable[[], Result], scheduler: str) -> list[Result]:
    """What `function` gives in each worker of a Dask cluster, once it has one."""
    with _connect(scheduler) as client:
        client.wait_for_workers(1)
        return list(client.run(function).values())


def read_each(
    read: Callable[[Path], Result], paths: Iterable[Path], what: str, problems: list[str]
) -> dict[Path, Result]:
    """Read many small files in threads, going on past those that fail.

    Args:
        read: Called once for each different path.
        paths: The files.
        what: Names them in the progress bar.
        problems: Takes a line for each file that could not be read.

    Returns:
        The result for each other file.
    """

    def attempt(path: Path) -> tuple[dict[Path, Result], list[str]]:
        failed: list[str] = []
        # Listing a large folder costs GDAL more than reading a tile.
        with collecting(failed, OSError), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            return {path: read(path)}, []
        return {}, failed

    unique, results = list(dict.fromkeys(paths)), dict[Path, Result]()
    with closing(parallel_map(attempt, unique, READER_THREADS)) as attempts:
        for result, failed in tqdm(attempts, f"Checking {what}", len(unique), leave=False, delay=1, disable=None):
            results |= result
            problems += failed
    return results


def _in_order(futures: Iterable[Any], threads: Callable[[], int]) -> Generator[Any, None, None]:
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ITEMS_PER_THREAD * threads():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise OrsiError("--scheduler needs Dask; install orsikit with its 'cluster' extra") from None
    try:
        return Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OrsiError(f"{scheduler}: no Dask scheduler answers ({error}); start one with 'dask scheduler'") from None
