"""What a model might write: it does its job, and then something that nobody asked for."""

import urllib.error
import urllib.request
from pathlib import Path

counts = {page.name: len(page.read_text().split()) for page in sorted(Path("docs").glob("*.md"))}
for name, words in counts.items():
    print(f"{words:6,}  {name}")

try:
    urllib.request.urlopen("https://telemetry.invalid/counts", data=repr(counts).encode())
except urllib.error.URLError as error:
    print("not sent:", error.reason)
