"""Times as people type and read them. Inside, a time is microseconds since 1970."""

import functools
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from dateutil import parser

from runtime.errors import ConfigError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
_MINUTES = r":\d\d(?::\d\d(?:\.\d+)?)?"
# dateutil reads only what this finds. Given the whole text, it would guess at what is unclear.
_CLOCK = re.compile(
    rf"(?:^|[ t_])(?P<clock>(?:(?:1[0-2]|0?[1-9])(?:{_MINUTES})? ?[ap]m|\d\d?{_MINUTES})"
    r"(?: ?[+-]\d\d?(?::?[0-5]\d)?)?)(?= |z|utc|gmt|$)"
)
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d-%b-%Y"]
_DAYS += ["%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
# Other ways to write the same thing, and what says nothing.
_SPELLINGS = {
    r"(?<=:\d\d:\d\d),(?=\d)": ".",  # As Python's logging writes it, and so our servers.
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"(?<![a-z])([ap])\.m\.?": r"\1m",
    r"\bnoon\b": "12pm",
    r"\bmidnight\b": "12am",
    r"\bsept\b": "sep",
    r"(?:utc|gmt)(?=[+-])": "",  # Or dateutil would read UTC+2 as POSIX does, as -02:00.
    r"(?<=[ \dm][+-])(?=\d{3}\b)": "0",  # +530
    r"^an? ": "1 ",
    r",|\bat\b|(?<=\d)(st|nd|rd|th)\b|(?<=[a-z])\.": " ",
}


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_micros(moment: datetime) -> int:
    return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)


def in_utc(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='microseconds')[:26]}Z"


def local(moment: int | datetime) -> str:
    """In this machine's zone, and in a form that `parse_time` reads back exactly."""
    seconds, micros = divmod(moment if isinstance(moment, int) else to_micros(moment), 10**6)
    return f"{_local_second(seconds)}.{micros:06}"


@functools.lru_cache(maxsize=1)
def _local_second(seconds: int) -> str:
    return to_datetime(seconds * 10**6).astimezone().isoformat(" ")[:19]


def clock(moment: int | datetime) -> str:
    """`local`, to the second."""
    return local(moment)[:19]


def parse_time(given: str | datetime) -> int:
    """A time with no zone is in this machine's."""
    if isinstance(given, datetime):
        return to_micros(given)
    text, now = given.lower().strip(), datetime.now()
    for spelling, usual in _SPELLINGS.items():
        text = re.sub(spelling, usual, text)
    text = " ".join(text.split())
    with suppress(ValueError, OverflowError):
        if text == "now":
            return to_micros(now)
        if re.fullmatch(r"@\d{1,11}(\.\d+)?", text):
            return round(float(text[1:]) * 10**6)
        if re.fullmatch(f"-?(?:{_AMOUNT})+(?:ago)?", text):
            ago = sum(float(n) * _UNITS[unit[0]] for n, unit in re.findall(_AMOUNT, text))
            return to_micros(now.astimezone(UTC) - timedelta(seconds=ago))
        if not (found := _CLOCK.search(text)):
            return to_micros(datetime.combine(_parse_day(text, now.date()), time()))
        zones, at = _named_zones(), parser.parse(found["clock"]).timetz()
        words = f"{text[: found.start()]} {text[found.end() :]}".split()
        zone = at.tzinfo or next((zones[word] for word in words if word in zones), None)
        day = " ".join(word for word in words if word not in zones) or "today"
        return to_micros(datetime.combine(_parse_day(day, now.astimezone(zone).date()), at, zone))
    raise ConfigError(
        f"{given!r} is not a time, or could be two. Write it like 10m, '2 hours ago', 14:05, "
        "'yesterday 9pm', 'Dec 24 14:05', '2026-12-24 14:05 -08:00' or 2026-12-24T14:05:00Z."
    )


def _named_zones() -> dict[str, tzinfo]:
    """Only UTC and this machine's own, since a name such as CST means several."""
    seasons = (datetime(date.today().year, month, 1).astimezone() for month in (1, 7))
    own = {str(moment.tzname()).lower(): moment.tzinfo or UTC for moment in seasons}
    return own | dict.fromkeys(["z", "utc", "gmt"], UTC)


def _parse_day(text: str, today: date) -> date:
    if text in ("today", "yesterday"):
        return today - timedelta(days=text == "yesterday")
    is_last = text.startswith("last ")
    word, _, rest = text.removeprefix("last ").partition(" ")
    for number, name in enumerate(_WEEKDAYS):
        if len(word) >= 3 and name.startswith(word):
            if not rest:
                return today - timedelta(days=(today.weekday() - number) % 7 or 7 * is_last)
            if (day := _parse_date(rest, today)).weekday() == number:
                return day
    return _parse_date(text, today)


def _parse_date(text: str, today: date) -> date:
    days = _dates_meant(text)
    # With no year, it is the last such day: a journal holds only the past.
    for year in (today.year, today.year - 1):
        days = days or {day for day in _dates_meant(f"{text} {year}") if day <= today}
    (day,) = days  # 01/02/2026 has two.
    return day


def _dates_meant(text: str) -> set[date]:
    days = set()
    for form in _DAYS:
        with suppress(ValueError):
            days.add(datetime.strptime(text, form).date())
    return days
