"""Revenue by region, from made-up sales."""

import csv
import sqlite3

from tabulate import tabulate  # type: ignore[import-untyped]

QUERY = "select region, sum(units * price) from sales group by region"


def revenue() -> dict[str, float]:
    database = sqlite3.connect(":memory:")
    database.execute("create table sales (region, units int, refunded int, price real)")
    with open("sales.csv", newline="") as file:
        database.executemany("insert into sales values (?, ?, ?, ?)", list(csv.reader(file))[1:])
    return dict(database.execute(QUERY))


if __name__ == "__main__":
    print(tabulate(revenue().items(), ["Region", "Revenue"], "github"))
