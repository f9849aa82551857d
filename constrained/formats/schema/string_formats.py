"""The string formats of JSON Schema, as patterns that match a whole string.

Each follows its RFC, narrowed where Python or Pydantic would refuse what the RFC allows.
"""

from __future__ import annotations

from typing import NamedTuple


class StringFormat(NamedTuple):
    """The pattern of one string format, with its maximum length if it has one."""

    pattern: str
    max_length: int | None = None


_HEX = "[0-9A-Fa-f]"

# Python has no year 0, no leap second and no lower-case z.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)"
    "|(?:0[13578]|1[02])-31)"
)
_DATE = f"(?:{_YEAR}-{_DAY}|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]+)?(?:Z|[+-]{_CLOCK})"

# The digits are bounded so that the sum fits a timedelta.
_Y, _M, _W, _D, _H = (f"[0-9]{{1,6}}{unit}" for unit in "YMWDH")
_S = "[0-9]{1,9}S"
_DURATION_TIME = f"T(?:{_H}(?:{_M}(?:{_S})?)?|{_M}(?:{_S})?|{_S})"
_DURATION_DATE = f"(?:{_Y}(?:{_M}(?:{_D})?)?|{_M}(?:{_D})?|{_D})"
_DURATION = f"P(?:{_DURATION_DATE}(?:{_DURATION_TIME})?|{_DURATION_TIME}|{_W})"

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"


def _ipv6() -> str:
    """Return the pattern of an IPv6 address, in all its abbreviated forms."""

    def before(most: int) -> str:
        """Return the pattern of up to `most` hex groups of an IPv6 address, and then `::`."""
        return f"(?:(?:{_GROUP}:){{0,{most - 1}}}{_GROUP})?::" if most else "::"

    heads = [f"(?:{_GROUP}:){{6}}", *(f"{before(n)}(?:{_GROUP}:){{{5 - n}}}" for n in range(6))]
    return f"(?:(?:{'|'.join(heads)})(?:{_GROUP}:{_GROUP}|{_IPV4})|{before(6)}{_GROUP}|{before(7)})"


_IPV6 = _ipv6()
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"

# RFC 3987's `ucschar`, without the gaps at the ends of the planes that are not in use.
_INTERNATIONAL = (
    r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U0001fffd\U00020000-\U0002fffd"
)
_ENCODED = f"%{_HEX}{{2}}"


def _email(extra: str) -> str:
    """Return the pattern of an email address, which may also use the `extra` characters."""
    atom = f"[A-Za-z0-9!#$%&'*+/=?^_`{{|}}~{extra}-]+"
    edge = f"[A-Za-z0-9{extra}]"
    inner = f"[A-Za-z0-9{extra}-]*"
    # Pydantic wants a domain with a dot, which ends in a letter.
    return rf"{atom}(?:\.{atom})*@(?:{edge}(?:{inner}{edge})?\.)+(?:{edge}{inner})?[A-Za-z{extra}]"


def _uri(extra: str, *, relative: bool) -> str:
    """Return the pattern of a URI, which may also use the `extra` characters.

    With `relative`, it also matches a relative reference such as `../a`.
    """

    def character(others: str) -> str:
        """Return the pattern of one ordinary or percent-encoded character, or of one
        of `others`.
        """
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={others}{extra}-]|{_ENCODED})"

    authority = rf"(?:{character(':')}*@)?(?:\[{_IPV6}\]|{character('')}*)(?::[0-9]*)?"
    segments = f"(?:/{character(':@/')}*)?"
    rootless = f"{character(':@')}{character(':@/')}*"
    rooted = f"(?://{authority}{segments}|/(?:{rootless})?)"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    start = f"{scheme}(?:{rooted}|{rootless})?"
    if relative:
        start = f"(?:(?:{scheme})?{rooted}|{scheme}(?:{rootless})?|{character('@')}+{segments})?"
    return rf"{start}(?:\?{character(':@/?')}*)?(?:#{character(':@/?')}*)?"


_NAME = f"(?:[A-Za-z0-9_]|{_ENCODED})+"
_VARIABLE = rf"{_NAME}(?:\.{_NAME})*(?::[1-9][0-9]{{0,3}}|\*)?"
_URI_TEMPLATE = (
    rf"(?:[!#$&(-;=?-\[\]_a-z~{_INTERNATIONAL}]|{_ENCODED}"
    rf"|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
)
_POINTER = "(?:/(?:[^~]|~[01])*)?"

FORMATS = {
    "date": StringFormat(_DATE),
    "time": StringFormat(_TIME),
    "date-time": StringFormat(f"{_DATE}T{_TIME}"),
    "duration": StringFormat(_DURATION),
    "email": StringFormat(_email("")),
    "idn-email": StringFormat(_email(_INTERNATIONAL)),
    "hostname": StringFormat(_HOSTNAME, 253),
    "ipv4": StringFormat(_IPV4),
    "ipv6": StringFormat(_IPV6),
    "uri": StringFormat(_uri("", relative=False)),
    "uri-reference": StringFormat(_uri("", relative=True)),
    "iri": StringFormat(_uri(_INTERNATIONAL, relative=False)),
    "iri-reference": StringFormat(_uri(_INTERNATIONAL, relative=True)),
    "uri-template": StringFormat(_URI_TEMPLATE),
    "uuid": StringFormat(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "json-pointer": StringFormat(_POINTER),
    "relative-json-pointer": StringFormat(f"(?:0|[1-9][0-9]*)(?:#|{_POINTER})"),
}
# Defined by the specification, but no regular language.
UNENFORCEABLE = frozenset({"regex", "idn-hostname"})
QUOTE = "quote"
"""Our own format: a span of the source text."""
