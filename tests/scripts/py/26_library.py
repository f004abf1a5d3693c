import ast
import configparser
import doctest
import email.message
import graphlib
import hashlib
import html.parser
import importlib.resources
import importlib.util
import inspect
import ipaddress
import mimetypes
import platform
import random
import timeit
import tracemalloc
import typing
import uuid
import warnings
import xml.dom.minidom
import zoneinfo


def double(x: int) -> int:
    """
    >>> double(2)
    4
    """
    return 2 * x


class Noisy:
    def __del__(self):
        print("finalised")


random.seed(7)
parser = configparser.ConfigParser()
parser.read_string("[a]\nb = yes")
message = email.message.EmailMessage()
message["Subject"] = "é"
print(doctest.testmod(), inspect.getsource(double).splitlines()[0], typing.get_type_hints(double), ast.dump(ast.parse("x", mode="eval")))
print(random.sample(range(50), 3), parser.getboolean("a", "b"), message.as_bytes(), list(graphlib.TopologicalSorter({1: [2]}).static_order()))
print(ipaddress.ip_network("10.0.0.0/30").num_addresses, mimetypes.guess_type("a.json"), uuid.uuid4().version, html.unescape("&eacute;"))
print(hashlib.pbkdf2_hmac("sha256", b"p", b"s", 50, 40).hex(), xml.dom.minidom.parseString("<a><b/></a>").toprettyxml(), "日本".encode("shift_jis"))
print(importlib.util.find_spec("absent_package"), "Europe/Paris" in zoneinfo.available_timezones(), platform.python_implementation(), bool(platform.platform()))
tracemalloc.start()
with warnings.catch_warnings(record=True) as caught:
    warnings.warn("old", DeprecationWarning, stacklevel=1)
print(caught[0].lineno, timeit.timeit("1", number=10) < 5, tracemalloc.get_traced_memory()[1] > 0, importlib.resources.files("email").joinpath("utils.py").is_file())
survivor = Noisy()
