import asyncio
import contextlib


async def produce(queue):
    for n in range(4):
        await queue.put(n)
    await queue.put(None)


async def consume(queue):
    return [n * n async for n in drain(queue)]


async def drain(queue):
    while (item := await queue.get()) is not None:
        yield item


async def fail():
    raise ValueError("bad")


async def main():
    queue = asyncio.Queue(1)
    async with asyncio.TaskGroup() as group:
        group.create_task(produce(queue))
        squares = group.create_task(consume(queue))
    print(squares.result(), await asyncio.to_thread(sum, [1, 2]), await asyncio.gather(fail(), return_exceptions=True))
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            group.create_task(asyncio.sleep(60))
    except* ValueError as errors:
        print(errors.exceptions)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.01):
            await asyncio.Event().wait()
    print(await asyncio.get_running_loop().run_in_executor(None, pow, 2, 5))


asyncio.run(main())
