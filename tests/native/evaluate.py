"""Runs in the sandbox and in its native peer. It prints how each expression on stdin went, as JSON."""

import json
import sys
import warnings
from typing import Any

SETUP = """
import bz2, datetime, gzip, io, lzma, pickle, shutil, tarfile, tempfile, zipfile
import matplotlib.pyplot as plt, numpy as np, pandas as pd, pydantic, pytz, regex, seaborn as sns, yaml
import dateutil.tz, scipy, scipy.stats, sklearn
from lxml import etree, html
from PIL import Image, ImageDraw, ImageFilter
from sklearn import cluster, datasets, decomposition, ensemble, linear_model, metrics, model_selection
from sklearn import neighbors, preprocessing, svm, tree
from sklearn.feature_extraction import text

indices, counts = np.argsort(np.arange(100_000)), np.bincount(np.arange(200_000) % 2)
matrix = np.random.default_rng(1).normal(size=(70, 70))
iris, species = datasets.load_iris(return_X_y=True)
frame = pd.DataFrame({"key": list("abab"), "units": [2**30, 1, 2**30, 2], "price": [1.5, None, 2.5, 4]})
scratch = tempfile.mkdtemp()

def seeded():
    np.random.seed(7)
    return np.random

def under(state, compute):
    with np.errstate(**state):
        return compute()

def reread(write, read, name):
    write(f"{scratch}/{name}")
    return read(f"{scratch}/{name}")

def drawn(plot):
    figure = plt.figure(figsize=(4, 3), dpi=50)
    plot()
    figure.canvas.draw()
    pixels = np.array(figure.canvas.buffer_rgba())
    plt.close()
    return round(float(pixels.mean()) / 8)
"""


def plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, dict):
        return [[plain(key), plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, complex):
        return [value.real, value.imag]
    return value if isinstance(value, int | float | None) else str(value)


names: dict[str, Any] = {}
exec(SETUP, names)
for line in sys.stdin:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            outcome = plain(eval(line, names))
        except Exception as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__name__ != "IndexOverflowError")
            outcome = {"raised": kind.__name__, "message": str(error)}
    # The helpers leave files open.
    said = {str(each.message) for each in caught or () if each.category is not ResourceWarning}
    print(json.dumps([outcome, sorted(said)]), flush=True)
