import concurrent.futures as futures
import multiprocessing
import queue
import threading
import time


def square(n):
    return n * n


if __name__ == "__main__":
    total, lock, jobs = 0, threading.Lock(), queue.Queue(maxsize=2)

    def worker():
        global total
        while (job := jobs.get()) is not None:
            with lock:
                total += job

    workers = [threading.Thread(target=worker) for _ in range(3)]
    for thread in workers:
        thread.start()
    for job in [*range(100), None, None, None]:
        jobs.put(job)
    for thread in workers:
        thread.join()
    print(total, threading.current_thread().name, threading.active_count())

    seen, inbox = [], queue.Queue()

    def forever():
        while True:
            seen.append(inbox.get())
            inbox.task_done()

    threading.Thread(target=forever, daemon=True).start()
    for item in "abc":
        inbox.put(item)
    inbox.join()
    fired = threading.Event()
    threading.Timer(0.01, fired.set).start()
    print(seen, fired.wait(5))

    with futures.ThreadPoolExecutor(4) as pool:
        pending = [pool.submit(lambda n=n: time.sleep(0.001) or 6 // n) for n in range(3)]
        print(sorted(repr(job.exception() or job.result()) for job in futures.as_completed(pending)))
    with futures.ProcessPoolExecutor() as pool, multiprocessing.Pool(2) as other:
        print(list(pool.map(square, range(4))), other.map(square, [5]))
