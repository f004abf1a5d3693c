import io
import sys
import traceback
import unittest
from unittest import mock

print("hello", input("name? "), sum(map(int, sys.stdin.buffer.read().split() or [b"0"])) >= 0)
sys.stdout.reconfigure(encoding="utf-8")
try:
    {}["key"]
except KeyError:
    print(traceback.format_exc().splitlines()[-3:])
for line in range(3000):
    print(end="" if line % 1000 else f"{line}\n", flush=True)


class Tests(unittest.IsolatedAsyncioTestCase):
    async def test_patched(self):
        with mock.patch("builtins.open", mock.mock_open(read_data="x")), mock.patch("sys.stdout", new=io.StringIO()):
            self.assertEqual(open("any").read(), "x")

    def test_fails(self):
        print("failing")
        self.assertEqual(1, 2)


unittest.main()
