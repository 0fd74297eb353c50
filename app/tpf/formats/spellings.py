"""Every way in which a text can be read as a number or a date.

A function here returns one reading per convention that fits. Choosing is left to `values`.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

# Plain spellings need no choice. Both `re` and Arrow's RE2 read these patterns.
PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,17}"
PLAIN_DECIMAL = r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,18})?"
LIKE_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
PLAIN_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"

DAY_FIRST, MONTH_FIRST, CERTAIN = "%d/%m/%Y", "%m/%d/%Y", ""

_SPACES = " \u00a0\u202f\u2009'\u2019"
_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<by>[{other}{_SPACES}])"
        rf"(?:(?:[0-9]{{3}}(?P=by))*|(?:[0-9]{{2}},)+)[0-9]{{3}})"
        rf"(?:[{mark}](?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, None)
}
_TIME = r"(?:(?:T|,? +)(?P<time>[0-9]{1,2}:[0-9]{2}.*))?"
_YEAR, _DAY, _NAME = r"(?P<y>[0-9]{4})", r"(?P<d>[0-9]{1,2})", r"(?P<m>[A-Za-z]{3,9})\.?"
_EITHER_ORDER = re.compile(rf"{_DAY}(?P<by>[-/.]) ?(?P<m>[0-9]{{1,2}})(?P=by) ?{_YEAR}{_TIME}")
_ONE_ORDER = [
    re.compile(pattern + _TIME)
    for pattern in (
        rf"{_YEAR}(?P<by>[-/.])(?P<m>[0-9]{{1,2}})(?P=by){_DAY}",
        r"(?P<y>(?:19|20)[0-9]{2})(?P<m>[0-9]{2})(?P<d>[0-9]{2})",
        rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    )
]
_CLOCK = re.compile(
    r"([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]{1,6}0*)?)?)\s?([AaPp][Mm])?"
    r" ?(Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)?"
)


def number_readings(text: str) -> dict[str, Decimal]:
    """The value under each decimal mark that fits."""
    if len(text) > 1000:
        return {}
    text, sign = text.replace("\u2212", "-"), ""
    if text[:1] == "(" and text[-1:] == ")":
        text, sign = text[1:-1], "-"
    elif text[:1] in ("-", "+"):
        text, sign = text[1:], text[0]
    elif text[-1:] == "-":
        text, sign = text[:-1], "-"
    readings = {}
    for mark, pattern in _NUMBERS.items():
        found = pattern.fullmatch(text)
        if found and (found["whole"] or found["part"]) and not (found["by"] and found["power"]):
            whole = found["whole"].replace(found["by"] or ",", "").replace(",", "")
            readings[mark] = Decimal(f"{sign}{whole}.{found['part'] or ''}{found['power'] or ''}")
    return readings


def date_readings(text: str, date_format: str | None = None) -> dict[str, date]:
    """The date, or the datetime if a time follows, under each order of day and month that fits."""
    if date_format:
        with suppress(ValueError):
            moment = datetime.strptime(text, date_format)
            return {CERTAIN: moment if re.search("%[HIT]", date_format) else moment.date()}
        if (found := re.fullmatch(rf"(?P<day>.+?){_TIME}", text)) and found["time"]:
            with suppress(ValueError):
                day = datetime.strptime(found["day"], date_format).date()
                return {CERTAIN: _at(day, found["time"])}
        # ISO 8601 stays readable, unless the stated format could be mistaken for it.
        if date_format.startswith("%Y-%d") or not re.match(PLAIN_DATE, text):
            return {}
    if found := _EITHER_ORDER.fullmatch(text):
        orders = {DAY_FIRST: (found["m"], found["d"]), MONTH_FIRST: (found["d"], found["m"])}
    elif found := next(filter(None, (form.fullmatch(text) for form in _ONE_ORDER)), None):
        orders = {CERTAIN: (found["m"], found["d"])}
    else:
        return {}
    readings = {}
    for order, (month, number) in orders.items():
        with suppress(ValueError):
            day = date(int(found["y"]), _MONTH.get(month.lower()) or int(month), int(number))
            readings[order] = _at(day, found["time"]) if found["time"] else day
    return readings


def looks_like_value(text: str) -> bool:
    return bool(number_readings(text) or date_readings(text))


def _at(day: date, clock: str) -> datetime:
    found = _CLOCK.fullmatch(clock)
    if not found or (found[3] and int(found[1]) > 12):
        raise ValueError(clock)
    hour = int(found[1])
    if found[3]:
        hour = hour % 12 + 12 * (found[3].lower() == "pm")
    zone = "Z" if found[4] in ("UTC", "GMT") else found[4] or ""
    return datetime.fromisoformat(f"{day}T{hour:02}{found[2]}{zone}")
