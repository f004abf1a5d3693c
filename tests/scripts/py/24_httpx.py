import asyncio
import http.client
import os
import ssl
import urllib.parse

import httpx
import requests

base = os.environ.get("BASE_URL", "http://127.0.0.1:18765")
with httpx.Client(base_url=base, follow_redirects=True, verify=ssl.create_default_context()) as client:
    print(client.get("/redirect").json(), client.post("/echo", json=["é"]).json(), client.get("/missing").reason_phrase)


async def main():
    async with httpx.AsyncClient() as client:
        answers = await asyncio.gather(*(client.get(f"{base}/items", params={"n": n}) for n in range(3)))
    print([answer.json()["query"] for answer in answers])


asyncio.run(main())
print(len(requests.post(f"{base}/echo", data=iter([b'"', b"x" * 300_000, b'"'])).json()["got"]))
with requests.get(f"{base}/items", stream=True) as response:
    print(b"".join(response.iter_content(8)), response.reason)
connection = http.client.HTTPConnection(urllib.parse.urlsplit(base).netloc)
for path in ("/items", "/missing"):
    connection.request("GET", path)
    answer = connection.getresponse()
    print(answer.status, answer.getheader("content-type"), answer.read())
