import copy
import functools
import json
import pickle
import sys


@functools.cache
def steps(n):
    return 0 if n == 0 else 1 + steps(n - 1)


def endless(n):
    return endless(n + 1)


print(steps(450))
try:
    endless(0)
except RecursionError as error:
    print(error)
sys.setrecursionlimit(200_000)
print(steps(2500), (lambda f: f(f, 100_000))(lambda f, n: n and 1 + f(f, n - 1)))
nested = functools.reduce(lambda inner, _: [inner], range(500), [])
print(len(json.dumps(copy.deepcopy(nested))), pickle.loads(pickle.dumps(nested)) == nested)
try:
    steps(10**7)
except RecursionError:
    print("too deep")
