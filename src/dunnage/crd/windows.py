"""Maintenance windows: the times at which a Package's pods may change anything."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, ValidationError

from dunnage.crd.status import CrdModel
from dunnage.errors import DunnageError

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
TimeOfDay = Annotated[str, Field(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$", max_length=5)]
_DAYS: tuple[Day, ...] = get_args(Day)
_WRITTEN = re.compile(r"(?:([A-Za-z,-]+) +)?(\d\d:\d\d)-(\d\d:\d\d)(?: +(\S+))?")
_DAYS_AHEAD = 15
"""Two weeks, since a change of the clocks can swallow a weekly window."""


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone, such as Europe/Berlin") from None
    return name


class MaintenanceWindow(CrdModel):
    days: tuple[Day, ...] = Field((), max_length=7)
    """The days on which it opens. By default, every day."""
    start: TimeOfDay
    """When it opens, such as "22:00"."""
    end: TimeOfDay
    """When it closes. A time that is not after start is on the next day."""
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_known_zone)] = "UTC"
    """An IANA name, such as Europe/Berlin. The times follow its daylight saving."""

    def __str__(self) -> str:
        return f"{','.join(self.days)} {self.start}-{self.end} {self.time_zone}".strip()

    def periods(self, now: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Its openings and closings in UTC, from the day before `now`."""
        zone, (start, end) = (
            ZoneInfo(self.time_zone),
            map(time.fromisoformat, (self.start, self.end)),
        )
        today = now.astimezone(zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, _DAYS_AHEAD)):
            if not self.days or _DAYS[day.weekday()] in self.days:
                last = day + timedelta(days=end <= start)
                yield (
                    datetime.combine(day, start, zone).astimezone(UTC),
                    datetime.combine(last, end, zone).astimezone(UTC),
                )


def next_opening(windows: Sequence[MaintenanceWindow] | None, now: datetime) -> datetime:
    """The first moment from `now` on at which a change may begin. With no windows, that is now."""
    periods = (period for window in windows or () for period in window.periods(now))
    return min((max(start, now) for start, end in periods if end > max(start, now)), default=now)


def parse_window(text: str) -> MaintenanceWindow:
    """Read the form that --window takes, such as `Mon-Thu,Sat 22:00-04:00 Europe/Berlin`."""
    remedy = "Write it like 'Sat,Sun 22:00-04:00 Europe/Berlin', 'Mon-Fri 06:00-08:00' or 'always'."
    refusal = DunnageError(f"'{text}' is not a maintenance window", remedy=remedy)
    if not (found := _WRITTEN.fullmatch(text.strip())):
        raise refusal
    days: list[Day] = []
    for written in found[1].title().split(",") if found[1] else ():
        first, _, last = written.partition("-")
        if not {first, last or first} <= set(_DAYS):
            raise refusal
        start, end = (_DAYS.index(each) for each in (first, last or first))
        days += (_DAYS[(start + step) % 7] for step in range((end - start) % 7 + 1))
    try:
        return MaintenanceWindow(
            days=tuple(dict.fromkeys(days)),
            start=found[2],
            end=found[3],
            time_zone=found[4] or "UTC",
        )
    except ValidationError:
        raise refusal from None
