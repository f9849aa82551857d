import datetime
import ipaddress
import random
import uuid
from itertools import product

import pydantic
import pytest

from constrained.errors import FormatError
from constrained.formats.schema.string_formats import FORMATS
from constrained.formats.schema.strings import String

from .engine import allows, matcher_for, quoted

CASES = {
    "date": (["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "0000-01-01", "2024-1-1"]),
    "time": (["23:59:59.5+01:00", "00:00:00Z"], ["23:59:60Z", "24:00:00Z", "12:00:00"]),
    "date-time": (["2024-12-31T10:00:00Z"], ["2024-04-31T10:00:00Z", "2024-12-31 10:00:00Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT0S", "P2W"], ["P", "PT", "P1D2H", "P1W1D"]),
    "email": (["a.b+c@d-e.org"], ["a", "a..b@c.org", "a@-b.org", "é@b.org"]),
    "idn-email": (["é@例え.jp"], ["é", "a b@c.org"]),
    "hostname": (["a-b.c", "a" * 63], ["-a", "a_b", "a" * 64, "a." * 127 + "a"]),
    "ipv4": (["255.0.10.1"], ["256.0.0.1", "01.0.0.1", "1.2.3"]),
    "ipv6": (["::", "1::ffff:1.2.3.4", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3:4:5:6:7", ":1"]),
    "uri": (["https://u@[::1]:80/a%20b?c=/d#e", "urn:a:b"], ["//a", "http://a b", "a:%zz", "a:é"]),
    "uri-reference": (["", "../a?b", "//a", "#b", "a:b"], ["a b", "1:b", "\\a"]),
    "iri": (["http://é.fr/語"], ["/é", "a:<"]),
    "iri-reference": (["/é"], ["é é"]),
    "uri-template": (["/a/{b}{?c,d*}{e:3}"], ["/{a", "{}"]),
    "uuid": (["123e4567-E89B-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "json-pointer": (["", "/a~1b//"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "12/a"], ["/a", "01"]),
}
READERS = {
    "date": datetime.date,
    "time": datetime.time,
    "date-time": datetime.datetime,
    "duration": datetime.timedelta,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "uuid": uuid.UUID,
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_tells_valid_from_invalid(name):
    valid, invalid = CASES[name]
    string = String.of_format(name)
    matcher = matcher_for(string)
    assert [text for text in valid + invalid if string.accepts(text)] == valid
    assert [text for text in valid + invalid if allows(matcher, quoted(text))] == valid


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_pydantic_reads_whatever_a_model_can_write(name):
    string, reader = String.of_format(name), pydantic.TypeAdapter(READERS[name])
    matcher, rng = matcher_for(string), random.Random(0)
    for _ in range(40):
        text = ""
        for _ in range(rng.randrange(60)):
            live = [
                c
                for c in map(chr, range(128))
                if c not in '"\\' and matcher.after(f'"{text}{c}'.encode())
            ]
            text += rng.choice([*live, *live[-1:] * 3, *[c for c in live if c == "9"] * 9] or [""])
        text += next(string.completions(text))
        assert isinstance(reader.validate_python(text), READERS[name])


def test_dates_are_those_of_the_calendar():
    date = String.of_format("date")
    for year, month, day in product([0, 1, 4, 100, 400, 1996, 2100, 9999], range(14), range(33)):
        try:
            real = bool(datetime.date(year, month, day))
        except ValueError:
            real = False
        assert date.accepts(f"{year:04}-{month:02}-{day:02}") == real


def test_other_formats_are_annotations_or_refused():
    assert String.of_format("int32") is None
    with pytest.raises(FormatError, match="regex"):
        String.of_format("regex")
