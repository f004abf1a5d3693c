"""Pools of processes, which run each piece of work when it is submitted."""

import concurrent.futures
import functools
import multiprocessing
import multiprocessing.pool
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, Self

type Function = Callable[..., Any]


class ProcessPoolExecutor(Executor):
    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: object = None,
        initializer: Function | None = None,
        initargs: tuple[Any, ...] = (),
        **options: object,
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        self._max_workers, self._is_shut_down = max_workers or 1, False
        if initializer:
            initializer(*initargs)

    def submit(self, function: Function, /, *args: Any, **options: Any) -> Future[Any]:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **options))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut_down = True


class _Result:
    def __init__(self, work: Function, callback: Function | None, error_callback: Function | None) -> None:
        self._future = ProcessPoolExecutor().submit(work)
        if error_callback and not self.successful():
            error_callback(self._future.exception())
        if callback and self.successful():
            callback(self.get())

    def get(self, timeout: float | None = None) -> Any:
        return self._future.result()

    def wait(self, timeout: float | None = None) -> None:
        """The work is done already."""

    def ready(self) -> bool:
        return True

    def successful(self) -> bool:
        return self._future.exception() is None


class Pool:
    def __init__(
        self,
        processes: int | None = None,
        initializer: Function | None = None,
        initargs: tuple[Any, ...] = (),
        *args: object,
        **options: object,
    ) -> None:
        if initializer:
            initializer(*initargs)

    def map(self, func: Function, iterable: Iterable[Any], chunksize: int | None = None) -> list[Any]:
        return [func(item) for item in iterable]

    def starmap(self, func: Function, iterable: Iterable[Any], chunksize: int | None = None) -> list[Any]:
        return [func(*item) for item in iterable]

    def imap(self, func: Function, iterable: Iterable[Any], chunksize: int = 1) -> Iterator[Any]:
        return map(func, iterable)

    imap_unordered = imap

    def apply(self, func: Function, args: Iterable[Any] = (), kwds: dict[str, Any] | None = None) -> Any:
        return func(*args, **(kwds or {}))

    def apply_async(
        self,
        func: Function,
        args: Iterable[Any] = (),
        kwds: dict[str, Any] | None = None,
        callback: Function | None = None,
        error_callback: Function | None = None,
    ) -> _Result:
        return _Result(functools.partial(self.apply, func, args, kwds), callback, error_callback)

    def map_async(
        self,
        func: Function,
        iterable: Iterable[Any],
        chunksize: int | None = None,
        callback: Function | None = None,
        error_callback: Function | None = None,
    ) -> _Result:
        return _Result(functools.partial(self.map, func, iterable), callback, error_callback)

    def starmap_async(
        self,
        func: Function,
        iterable: Iterable[Any],
        chunksize: int | None = None,
        callback: Function | None = None,
        error_callback: Function | None = None,
    ) -> _Result:
        return _Result(functools.partial(self.starmap, func, iterable), callback, error_callback)

    def close(self) -> None:
        """There are no workers to stop."""

    join = terminate = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _start_process(process: object) -> None:
    raise OSError("the sandbox cannot fork; use subprocess, multiprocessing.Pool or concurrent.futures")


def install() -> None:
    vars(concurrent.futures).update(ProcessPoolExecutor=ProcessPoolExecutor)
    vars(multiprocessing.pool).update(Pool=Pool, ThreadPool=Pool)
    vars(multiprocessing).update(Pool=Pool)
    multiprocessing.process.BaseProcess.start = _start_process  # type: ignore[method-assign, assignment]
