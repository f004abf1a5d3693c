import asyncio
import collections
import concurrent.futures as futures
import contextlib
import queue
import threading
import time


def run_all(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Buffer:
    def __init__(self):
        self.__items, self.changed, self.peak = collections.deque(), threading.Condition(), 0

    def put(self, item):
        with self.changed:
            self.changed.wait_for(lambda: len(self.__items) < 2)
            self.__items.append(item)
            self.peak = max(self.peak, len(self.__items))
            self.changed.notify_all()

    def get(self):
        with self.changed:
            while not self.__items:
                self.changed.wait()
            self.changed.notify_all()
            return self.__items.popleft()


buffer, got = Buffer(), []
run_all(lambda: [buffer.put(n) for n in range(6)], lambda: got.extend([buffer.get() for _ in range(6)]))
print(got, buffer.peak <= 2)

barrier, phases = threading.Barrier(3), []


def in_step():
    for phase in range(2):
        phases.append(phase)
        barrier.wait()


run_all(in_step, in_step, in_step)
print(phases)

requests, replies = queue.Queue(1), queue.Queue(1)


def incoming():
    while True:
        yield requests.get()


def first(items):
    return next(iter(items))


class Server(threading.Thread):
    def run(self):
        for items in incoming():
            try:
                replies.put(first(items))
            except StopIteration:
                replies.put("empty")
            requests.task_done()


Server(daemon=True).start()
for items in ("ab", "", [7]):
    requests.put(items)
    print(replies.get())
    requests.join()

stop, spins = threading.Event(), 0


def spin():
    global spins
    while not stop.is_set():
        spins += 1


spinner = threading.Thread(target=spin)
spinner.start()
spinner.join(0.02)
print(spinner.is_alive(), spins > 0)
stop.set()

with futures.ThreadPoolExecutor(2) as pool:
    gate = threading.Event()
    slow, quick = pool.submit(gate.wait), pool.submit(time.sleep, 0.01)
    print(next(futures.as_completed([slow, quick])) is quick)
    try:
        slow.result(timeout=0.01)
    except TimeoutError:
        print("still waiting")
    gate.set()

connections = queue.Queue()
connections.put("connection")


@contextlib.contextmanager
def borrowed():
    connection = connections.get(timeout=30)
    try:
        yield connection
    finally:
        connections.put(connection)


def query(n):
    with borrowed():
        time.sleep(0.001)
        return 6 // n


with futures.ThreadPoolExecutor(3) as pool:
    print([job.exception() or job.result() for job in [pool.submit(query, n) for n in range(4)]])

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
print(asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, "from the loop"), loop).result())


async def main():
    inbox = queue.Queue()
    reader = asyncio.create_task(asyncio.to_thread(inbox.get))
    await asyncio.sleep(0.01)
    inbox.put(await asyncio.to_thread(asyncio.run, asyncio.sleep(0.01, "nested")))
    print(await reader)


asyncio.run(main())
