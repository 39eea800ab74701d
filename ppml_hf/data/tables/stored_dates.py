"""The dates of SPSS, Stata and SAS files. Each is a count since some first day, and its format says of what."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

SECONDS_A_DAY = 86_400
LARGEST_COUNT = 10**7  # of days or months: far past the year 9999, and far from overflowing


@dataclass(frozen=True)
class Count:
    """What a stored number counts. A week, a month or a quarter is read as its first day."""

    since: str
    per_day: int = 1
    months: int = 0  # in each step, where it does not count days
    weeks: bool = False  # Stata's, of which every year has 52

    def dates(self, numbers: pa.Array) -> pa.Array:
        """The dates as text, like 2026-03-31."""
        stored = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
        steps = np.floor(np.nan_to_num(stored / self.per_day)).clip(-LARGEST_COUNT, LARGEST_COUNT).astype(np.int64)
        if self.months:
            days = (np.datetime64(self.since, "M") + steps * self.months).astype("M8[D]")
        elif self.weeks:
            years, weeks = np.divmod(steps, 52)
            days = (np.datetime64(self.since, "Y") + years).astype("M8[D]") + 7 * weeks
        else:
            days = np.datetime64(self.since, "D") + steps
        return pa.array(days.astype(str), pa.string(), mask=np.isnan(stored))


# A SAS format ends in its width, as in MMYY7. One that shows only a date may still count seconds, as E8601DN does.
_SAS_SECONDS = (
    r"DATETIME|DATEAMPM|MDYAMPM|TOD|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(E|B|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
    r"|[A-Z]{3}DFDT|JDATEYT|JNENGOT"
)
_SAS_DAYS = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|YYMON|MONYY|MONNAME"
    r"|MONTH|QTRR?|YEAR|WEEKDAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|WORDDAT[EX]|(E|B|IS)8601DA|NLDATE[A-Z]*|J?NENGO|MINGUO"
    r"|HDATE|HEBDATE|JDATE[A-Z]+|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_WIDTH = r"\d*\.?\d*"
FORMATS = {
    "SAS": {
        f"(?i)({_SAS_SECONDS}){_WIDTH}": Count("1960-01-01", SECONDS_A_DAY),
        f"(?i)({_SAS_DAYS}){_WIDTH}": Count("1960-01-01"),
    },
    "SPSS": {f"(?i)([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}": Count("1582-10-14", SECONDS_A_DAY)},
    "Stata": {  # %ty is left out: it stores the year itself
        r"%-?t?d.*": Count("1960-01-01"),
        r"%-?t[cC].*": Count("1960-01-01", 1000 * SECONDS_A_DAY),
        r"%-?tw.*": Count("1960", weeks=True),
        r"%-?tm.*": Count("1960-01", months=1),
        r"%-?tq.*": Count("1960-01", months=3),
        r"%-?th.*": Count("1960-01", months=6),
    },
}


def date_count(program: str, stored_format: str | None) -> Count | None:
    """How a program's format counts its dates. None for a format that is no date's."""
    matching = (count for pattern, count in FORMATS[program].items() if re.fullmatch(pattern, stored_format or ""))
    return next(matching, None)
