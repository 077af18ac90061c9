"""Times as people type and read them. Inside, a time is microseconds since 1970."""

import functools
import itertools
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from runtime.errors import ConfigError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
_CLOCK = re.compile(
    r"(?:^|[ t])(?P<hour>\d\d?)(?=:| ?[ap]m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y"]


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


def clock(micros: int) -> str:
    return local(micros)[:19]


def parse_time(given: str | datetime) -> int:
    """A time with no zone is in this machine's."""
    if isinstance(given, datetime):
        return to_micros(given)
    text = " ".join(re.sub(r",|\bat\b|(?<=\d)(st|nd|rd|th)\b", " ", given.lower()).split())
    now = datetime.now()
    with suppress(ValueError, OverflowError):
        if text == "now":
            return to_micros(now)
        if re.fullmatch(f"-?(?:{_AMOUNT})+(?:ago)?", text):
            ago = sum(float(n) * _UNITS[unit[0]] for n, unit in re.findall(_AMOUNT, text))
            return to_micros(now.astimezone(UTC) - timedelta(seconds=ago))
        if found := _CLOCK.search(text):
            day = _parse_day(text[: found.start()] or "today", now.date())
            return to_micros(datetime.combine(day, _parse_clock(found)))
        return to_micros(datetime.combine(_parse_day(text, now.date()), time()))
    raise ConfigError(
        f"{given!r} is not a time. Write it like 10m, '2 hours ago', 14:05, 'yesterday 9pm', "
        "'Dec 24 14:05' or 2026-12-24T14:05:00Z."
    )


def _parse_day(text: str, today: date) -> date:
    if text in ("today", "yesterday"):
        return today - timedelta(days=text == "yesterday")
    for form in _DAYS:
        with suppress(ValueError):
            return datetime.strptime(text, form).date()
    # With no year, it is the last such day: a journal holds only the past.
    for year, form in itertools.product((today.year, today.year - 1), _DAYS):
        with suppress(ValueError):
            if (day := datetime.strptime(f"{text} {year}", form).date()) <= today:
                return day
    raise ValueError(text)


def _parse_clock(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (found["half"] == "pm")
    zone: tzinfo | None = None
    if name := found["zone"]:
        zone = UTC if name.isalpha() else time.fromisoformat(f"00:00{name}").tzinfo
    return time(hour, minute, second, int(f"{found['fraction'] or ''}000000"[:6]), zone)
