"""A process that can be frozen or killed: its event loop, its clock and its blocking code."""

import asyncio
import threading
from collections import deque
from contextlib import suppress

EPOCH_SECONDS = 1_800_000_000


class Process:
    """It is also the `Clock` of its host."""

    def __init__(self, scheduler, name):
        self.scheduler, self.name = scheduler, name
        self.random = scheduler.random(name)
        self.loop = _Loop(self)
        self.is_alive, self.is_frozen = True, False
        self.fibers = []
        self.on_death = []
        self._overdue = []
        self._skew = self.random.uniform(-1, 1)

    def now(self):
        return round((EPOCH_SECONDS + self._skew + self.scheduler.now) * 1e6)

    def monotonic(self):
        return self.scheduler.now

    def sleep(self, seconds):
        return asyncio.sleep(seconds)

    def perform(self, action):
        if self.is_frozen:
            self._overdue.append(action)
        elif self.is_alive:
            asyncio._set_running_loop(self.loop)
            try:
                action()
            finally:
                asyncio._set_running_loop(None)

    def thaw(self):
        self.is_frozen = False
        overdue, self._overdue = self._overdue, []
        for action in overdue:
            self.scheduler.after(0, action, self)

    def kill(self):
        """As by SIGKILL: no more of its code runs, not even a `finally`."""
        if self.is_alive:
            self.is_alive = self.is_frozen = False
            for action in self.on_death:
                action()

    def dispose(self):
        """After the run, unwind what it left, lest the collector do so amid another run."""
        self.scheduler.process = self
        for fiber in self.fibers:
            fiber.unwind()
        self.is_alive, self.is_frozen = True, False
        self.perform(self.loop.unwind)
        self.loop.close()


class _Loop(asyncio.BaseEventLoop):
    """Hands its callbacks to the scheduler."""

    def __init__(self, process):
        super().__init__()
        self._process, self._scheduler = process, process.scheduler
        self._tasks = {}
        self._waiting = {}

    def time(self):
        return self._scheduler.now

    def call_soon(self, callback, *arguments, context=None):
        handle = asyncio.Handle(callback, arguments, self, context)
        self._waiting[handle] = None

        def run():
            del self._waiting[handle]
            _run(handle)

        if not self._scheduler.is_over:
            self._scheduler.after(0, run, self._process)
        return handle

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.TimerHandle(when, callback, arguments, self, context)
        self._scheduler.after(when - self.time(), lambda: _run(handle), self._process)
        return handle

    def create_task(self, coroutine, **options):
        task = super().create_task(coroutine, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        delay = self._process.random.uniform(0, 0.02)
        self.call_later(delay, lambda: _settle(future, *_outcome(function, arguments)))
        return future

    def call_exception_handler(self, context):
        if "handle" in context:  # The rest come from the collector, at no fixed time.
            self._scheduler.fail(context["exception"])

    def unwind(self):
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            handles, self._waiting = self._waiting, {}
            for handle in handles:
                _run(handle)


def _run(handle):
    if not handle.cancelled():
        handle._run()


def _outcome(function, arguments):
    try:
        return function(*arguments), None
    except Exception as error:
        return None, error


def _settle(future, value, error):
    if not future.done():
        future.set_result(value) if error is None else future.set_exception(error)


class _Over(BaseException):
    """Unwinds a fiber once the run has ended."""


class Fiber:
    """Blocking code, on a thread that runs only while the scheduler waits for it."""

    def __init__(self, process, function):
        self.is_done = False
        self._process, self._scheduler = process, process.scheduler
        self._go, self._back = _taken_lock(), _taken_lock()
        self._naps = 0
        self._thread = threading.Thread(target=self._main, args=(function,), daemon=True)
        self._thread.start()
        process.fibers.append(self)
        self.wake()

    def wake(self, delay=0):
        """End the present wait, unless something else has by then."""
        nap = self._naps
        self._scheduler.after(delay, lambda: nap == self._naps and self._resume(), self._process)

    def wait(self, timeout=None):
        if timeout is not None and not self._scheduler.is_over:
            process = self._process
            if process.is_alive and not process.is_frozen and self._scheduler.skip(timeout):
                self._naps += 1
                return
            self.wake(timeout)
        if not self._scheduler.is_over:
            self._back.release()
            self._go.acquire()
        if self._scheduler.is_over:
            raise _Over

    def unwind(self):
        if not self.is_done:
            self._resume()
        self._thread.join()

    def _resume(self):
        self._naps += 1
        self._scheduler.fiber = self
        self._go.release()
        self._back.acquire()
        self._scheduler.fiber = None

    def _main(self, function):
        self._go.acquire()
        try:
            with suppress(_Over):
                if not self._scheduler.is_over:
                    function()
        except Exception as error:
            self._scheduler.fail(error)
        finally:
            self.is_done = True
            self._back.release()


def _taken_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock


class Signal:
    """A `threading.Event` for fibers."""

    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._is_set = False
        self._waiters = []

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        for fiber in self._waiters:
            fiber.wake()

    def wait(self, timeout=None):
        if not self._is_set:
            fiber = self._scheduler.fiber
            self._waiters.append(fiber)
            fiber.wait(timeout)
            self._waiters.remove(fiber)
        return self._is_set


class SerialFiber:
    """The `SerialExecutor` of the process that makes it."""

    def __init__(self, scheduler):
        self._process = scheduler.process
        self._calls = deque()
        self._is_idle = False
        self._fiber = Fiber(self._process, self._work)

    def run(self, function, *arguments):
        future = self._process.loop.create_future()
        self._add((future, function, arguments))
        return future

    def close(self):
        self._add(None)

    def _add(self, call):
        self._calls.append(call)
        if self._is_idle:
            self._is_idle = False
            self._fiber.wake()

    def _work(self):
        while True:
            if not self._calls:
                self._is_idle = True
                self._fiber.wait()
            if (call := self._calls.popleft()) is None:
                return
            future, function, arguments = call
            self._process.loop.call_soon(_settle, future, *_outcome(function, arguments))
