"""Run untrusted Python, JavaScript, bash and WebAssembly with only what one policy grants.

```python
import wasmhost

report = wasmhost.run("print(6 * 7)", policy="task.toml")
print(report.stdout)
```
"""

from ._callbacks import Answer, Question, TokenProvider, TokenRequest
from ._errors import Error, ErrorKind, FileError, ToolError
from ._host import Host, arun, asession, default_host, describe, run, session, verify_log
from ._native import VERSION as __version__
from ._native import Policy, Program
from ._options import Language
from ._outputs import Output
from ._reports import (
    Change,
    Check,
    Confinement,
    Denial,
    DirEntry,
    Function,
    OfferedTool,
    PolicyWarning,
    Report,
    RuleOrigin,
    Step,
    Usage,
)
from ._session import AsyncSession, Session
from ._tools import Tool

__all__ = [
    "Answer",
    "AsyncSession",
    "Change",
    "Check",
    "Confinement",
    "Denial",
    "DirEntry",
    "Error",
    "ErrorKind",
    "FileError",
    "Function",
    "Host",
    "Language",
    "OfferedTool",
    "Output",
    "Policy",
    "PolicyWarning",
    "Program",
    "Question",
    "Report",
    "RuleOrigin",
    "Session",
    "Step",
    "TokenProvider",
    "TokenRequest",
    "Tool",
    "ToolError",
    "Usage",
    "__version__",
    "arun",
    "asession",
    "default_host",
    "describe",
    "run",
    "session",
    "verify_log",
]
