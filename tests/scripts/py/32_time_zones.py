import _strptime, email.utils, logging, os, sqlite3, time
from datetime import UTC, date, datetime

SUMMER, WINTER = 1720000000, 1704150000
for zone in ["Asia/Tokyo", ":America/New_York", "Australia/Sydney", "CET-1CEST,M3.5.0,M10.5.0/3", "<+0530>-5:30", "UTC"]:
    os.environ["TZ"] = zone
    time.tzset()
    print(zone, time.tzname, time.timezone, time.altzone, time.daylight)
    for moment in (SUMMER, WINTER):
        local = time.localtime(moment)
        print(" ", tuple(local), local.tm_gmtoff, time.mktime(local), time.ctime(moment), time.strftime("%H %Z %z %s", local))
        naive = datetime.fromtimestamp(moment + 0.5)
        print(" ", naive, naive.timestamp(), repr(naive.astimezone()), naive.astimezone(UTC), date.fromtimestamp(moment))
        print(" ", naive.strftime("%s|%z|%Z"), email.utils.formatdate(moment, localtime=True))
    print(" ", sqlite3.connect(":memory:").execute(
        "SELECT datetime(?, 'unixepoch', 'localtime'), strftime('%H:%M', '2024-07-01 12:00', 'utc', '+1 hour')", [SUMMER]).fetchone())
    record = logging.makeLogRecord({"created": SUMMER})
    print(" ", logging.Formatter().formatTime(record, "%H:%M"), bool(_strptime.TimeRE()))
    ahead = datetime.now() - datetime.now(UTC).replace(tzinfo=None)
    print(" ", round(ahead.total_seconds() / 900) * 900 == time.localtime().tm_gmtoff, abs(datetime.today().timestamp() - time.time()) < 400)

os.environ["TZ"] = "America/New_York"
time.tzset()
for wall in (datetime(2024, 11, 3, 1, 30), datetime(2024, 11, 3, 1, 30, fold=1), datetime(2024, 3, 10, 2, 30)):
    print(wall.timestamp(), wall.astimezone(), datetime.fromtimestamp(wall.timestamp()).fold)
print([time.mktime((2024, 14, 1, 12, 0, 0, 0, 0, summer)) for summer in (-1, 0, 1)], time.strptime("EDT", "%Z").tm_isdst)
