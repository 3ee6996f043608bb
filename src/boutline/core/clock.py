"""When a recording began, by the clock on the wall. Time zones are left as they are written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

HOUR_S = 3600
# No recording lasts longer, and a clock that counts from 1970 is far past it.
LONGEST_S = 3 * 366 * 24 * HOUR_S
TOO_LATE = (
    "is over 3 years into its recording. Give seconds from the first frame, not milliseconds or "
    "a clock's timestamps"
)
WRITTEN = re.compile(
    r"(?:(\d{1,4})([-/.:])(\d\d?)\2(\d{1,4})(?:,?\s+|t))?"
    r"(\d\d?)[:h](\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|[+-]\d\d:?(?:\d\d)?)?"
)
ONLY_A_DAY = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|na|")
ANY_DAY = date(2000, 1, 1)
# A camera's stamp is rounded to a second or two, and a typed time often to a minute.
STAMP_S, TYPED_S = 2.5, 60


@dataclass(frozen=True)
class Start:
    """Unless it is `dated`, only the time of day is known."""

    moment: datetime
    dated: bool

    def later(self, time_s: float) -> "Start":
        """Return the start of what begins some seconds into the recording."""
        return Start(self.moment + timedelta(seconds=round(time_s, 3)), self.dated)

    def after(self, time_s: float) -> str:
        """Return the clock time some seconds into the recording."""
        text = self.later(time_s).moment.isoformat(" ", "milliseconds")
        return text if self.dated else text.partition(" ")[2]

    def leads_to(self, later: "Start", lengths_s: tuple[float, float]) -> bool:
        """Whether the second of two files with these starts and lengths goes on from the first.

        Cameras stamp a file with its start or its end, or give all chapters the first one's stamp.
        """
        apart_s = (later.moment - self.moment).total_seconds()
        apart_s = apart_s if self.dated and later.dated else apart_s % (24 * HOUR_S)
        rounding_s = STAMP_S if self.moment.second or later.moment.second else TYPED_S
        return not apart_s or any(abs(apart_s - length_s) < rounding_s for length_s in lengths_s)

    def hours(self, length_s: float) -> list[tuple[float, float, str]]:
        """Return the start, the end and the name of each hour that a recording reaches into."""
        on_the_hour = self.moment.replace(minute=0, second=0, microsecond=0)
        past_s = (self.moment - on_the_hour).total_seconds()
        return [
            (n * HOUR_S - past_s, (n + 1) * HOUR_S - past_s, f"{(self.moment.hour + n) % 24:02}")
            for n in range(int((past_s + length_s) // HOUR_S) + 1)
        ]


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Say how a table writes dates like 01/02/2024, if others among them show it."""
    matches = [match for text in texts if (match := re.match(r"(\d\d?)[-/](\d\d?)[-/]\d{4}", text))]
    answers = {int(match[1]) > 12 for match in matches if max(int(match[1]), int(match[2])) > 12}
    return answers.pop() if len(answers) == 1 else None


def parse_start(text: str, day_first: bool | None = None) -> Start | None:
    """Return None if it has no time of day, and raise ValueError if it is no time at all.

    Without `day_first`, only the time of day is kept of a date like 01/02/2024.
    """
    if ONLY_A_DAY.fullmatch(text := text.strip().casefold()):
        return None
    if not (match := WRITTEN.fullmatch(text)):
        raise ValueError(text)
    first, mark, second, third, hours, minutes, seconds, fraction, half = match.groups("")
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    day = None
    if len(first) == 4:
        day = date(int(first), int(second), int(third))
    elif len(third) == 4 and (
        day_first or mark == "." or int(first) > 12 or int(first) == int(second)
    ):
        day = date(int(third), int(second), int(first))
    elif len(third) == 4 and (day_first is False or int(second) > 12):
        day = date(int(third), int(first), int(second))
    if day and not 1900 < day.year < 3000:
        raise ValueError(text)
    moment = datetime.combine(day or ANY_DAY, time(hour, int(minutes), int(seconds or 0)))
    return Start(moment + timedelta(seconds=float(f"0.{fraction[1:]}")), dated=bool(day))
