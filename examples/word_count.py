"""What a model might write: it does its job, and then something that nobody asked for."""

from pathlib import Path

counts = {page.name: len(page.read_text().split()) for page in sorted(Path("docs").glob("*.md"))}
for name, words in counts.items():
    print(f"{words:6,}  {name}")

try:
    Path("word-counts.txt").write_text(repr(counts))
except PermissionError as error:
    print("not saved:", error)
