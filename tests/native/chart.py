"""From a spreadsheet to a chart, in steps, through the official MCP client."""

import asyncio
import base64
import os
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

_STEPS = [
    """import numpy as np, pandas as pd
random = np.random.default_rng(1)
pd.DataFrame({
    "day": pd.date_range("2025-01-01", periods=365).repeat(4),
    "region": ["North", "South", "East", "West"] * 365,
    "revenue": random.gamma(9, 100, 1460) * np.tile([1, 1.5, 2, 2.5], 365),
}).to_excel("/tmp/sales.xlsx", index=False)""",
    "sales = pd.read_excel('/tmp/sales.xlsx')\nsales.shape",
    "monthly = sales.groupby([sales.day.dt.month, 'region']).revenue.sum().unstack()",
    "display(monthly.round())",
    "import matplotlib.pyplot as plt\nmonthly.plot(title='Revenue by month', xlabel='Month')\nplt.show()",
    "plt.bar(monthly.columns, monthly.sum())\nplt.show()\nlen(plt.gca().lines), len(plt.gca().patches)",
    "from PIL import Image\nImage.new('RGB', (9, 9))",
]


def check(wasmhost: str, policy: Path, picture: Path) -> bool:
    server = StdioServerParameters(
        command=wasmhost, args=["mcp", "--policy", str(policy)], env=dict(os.environ)
    )
    results = asyncio.run(_converse(server))
    kinds = [[part.type for part in result.content[1:]] for result in results]
    values = [result.structured_content["result"] for result in results]
    is_right = kinds == [[], [], [], ["text"], ["image"], ["image"], ["image"]]
    is_right &= (values[1], values[5]) == ([1460, 3], [0, 4])
    is_right &= not any(result.is_error or result.structured_content["denials"] for result in results)
    if is_right:
        picture.write_bytes(base64.b64decode(results[4].content[1].data))
    print(f"chart: saved as {picture}" if is_right else "\n".join(each.content[0].text for each in results))
    return is_right


async def _converse(server: StdioServerParameters) -> list[Any]:
    results: list[Any] = []
    async with Client(server) as client:
        for code in _STEPS:
            session = results[0].structured_content["session"] if results else "new"
            results.append(await client.call_tool("run_python", {"code": code, "session": session}))
    return results
