"""`syslog`, with no system to log to."""

from ..refusals import refusal

LOG_EMERG, LOG_ALERT, LOG_CRIT, LOG_ERR, LOG_WARNING, LOG_NOTICE, LOG_INFO, LOG_DEBUG = range(8)
LOG_PID, LOG_USER, LOG_DAEMON = 1, 8, 24

openlog = syslog = closelog = setlogmask = refusal(
    "the sandbox has no system log; use logging or wasmhost.note"
)
