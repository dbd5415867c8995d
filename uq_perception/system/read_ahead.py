"""Prefetching: a reader decodes the next frame while the last one is worked on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
_END: Any = object()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yields the same items. One other thread makes them all, as SQLite demands of its users."""
    with ThreadPoolExecutor(1, "uq_perception reader") as thread:
        try:
            coming = thread.submit(next, items, _END)
            while (item := coming.result()) is not _END:
                coming = thread.submit(next, items, _END)
                yield item
        finally:
            if close := getattr(items, "close", None):
                thread.submit(close)
