from datetime import date
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from constrained.spellings import Spellings, dates_meant, numbers_meant

LOCALES = "en_US en_GB en_IN de_DE de_CH fr_FR es_ES it_IT pt_BR nl_NL sv_SE pl_PL ru_RU ja_JP"


def found(text, value):
    spans = Spellings(text).find(value)
    return text[slice(*spans[0])] if spans else None


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2.499,00 €", ["2499"]),
        ("2.499", ["2.499", "2499"]),
        ("1,250", ["1250", "1.25"]),
        ("0,500", ["0.5"]),
        ("1.249.50", ["1249.5"]),
        ("1,249,50", ["1249.5"]),
        ("-$1,249.50", ["-1249.5"]),
        ("(12.50)", ["-12.5"]),
        ("1 249,50", ["1249.5"]),
        ("007", ["7"]),
        (".5", ["0.5"]),
        ("twenty-one", ["21"]),
        ("03/04/2025", []),
        ("1.2.3", []),
        ("none", []),
        ("", []),
    ],
)
def test_what_a_number_can_mean(written, meant):
    assert numbers_meant(written) == list(map(Decimal, meant))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("03/04/2025", ["2025-03-04", "2025-04-03"]),
        ("03.04.2025", ["2025-04-03", "2025-03-04"]),
        ("25/12/2025", ["2025-12-25"]),
        ("2025-3-4", ["2025-03-04"]),
        ("Friday December 28th, 2018", ["2018-12-28"]),
        ("4. März 2025", ["2025-03-04"]),
        ("December 28th", []),
        ("31/02/2025", []),
    ],
)
def test_what_a_date_can_mean(written, meant):
    assert dates_meant(written) == list(map(date.fromisoformat, meant))


@pytest.mark.parametrize(
    ("text", "value", "place"),
    [
        ("Summe: 2.499,00 €", 2499, "2.499,00"),
        ("Summe: 2.499,00 €", "2499.00", "2.499,00"),
        ("Summe: 2.499,00 €", 2.499, None),
        ("Summe: 2.499,00 €", 499, None),
        ("Summe: 2.499 €", 2.499, None),
        ("2.499 Stück zu 19,99", 2.499, None),
        ("It weighs 2.499 kg", 2.499, "2.499"),
        ("Total $1,250", 1.25, None),
        ("Total $1,250.", 1250, "1,250"),
        ("Total 1249.50", 249.5, None),
        ("Total 1249.50", "124950", None),
        ("Widget 2 100.00", 100, "100.00"),
        ("sizes 1,2,3", 2, "2"),
        ("A4 paper on 3/4/2025, 4 boxes", 4, "4"),
        ("Refund: -$5.00", -5, "-$5.00"),
        ("pages 10-20", -20, None),
        ("Loss (1,200)", -1200, "(1,200)"),
        ("VAT 19 %", 0.19, "19 %"),
        ("raised $2.5 million", 2_500_000, "2.5 million"),
        ("about 1.5e3 cells", 1500, "1.5e3"),
        ("المجموع ١٬٢٤٩٫٥٠", 1249.5, "١٬٢٤٩٫٥٠"),
        ("for two hundred and five guests", 205, "two hundred and five"),
        ("for two hundred and five guests", 5, None),
        ("two and a dog", 2, "two"),
        ("für Einundzwanzig Gäste", 21, "Einundzwanzig"),
        ("Payment is due once", 2, None),
        ("Issued 4 March 2025.", "2025-03-04", "4 March 2025"),
        ("Issued 4 March 2025.", "2025-04-03", None),
        ("Issued 4 March 2024, paid in 2025", "2025-03-04", None),
        ("On:12 February 2026: rain", "2026-02-12", "12 February 2026"),
        ("Issued 4 March", "2025-03-04", None),
        ("from 3 March to 5 April 2025", "2025-03-03", "3 March"),
        ("the 1st of Sept. 2025", "2025-09-01", "1st of Sept. 2025"),
        ("on 04-MAR-25", "2025-03-04", "04-MAR-25"),
        ("le 1er FEVRIER 2025", "2025-02-01", "1er FEVRIER 2025"),
        ("in March 2025", "2025-03-20", None),
        ("Invoice 12, no date", "2023-12-31", None),
        ("on 4 March 2025 at 2:30 pm", "2025-03-04T14:30:00Z", "4 March 2025 at 2:30 pm"),
        ("on 4 March 2025 at 2:30 pm", "2025-03-04T02:30:00Z", None),
        ("on 4 March 2025", "2025-03-04T00:00:00", "4 March 2025"),
        ("à 14h30", "14:30:00", "14h30"),
        ("at 7pm", "19:00", "7pm"),
        ("from ACME\r\n  LTD", "Acme Ltd", "ACME\r\n  LTD"),
        ("O’Brien – Straße", "o'brien - STRASSE", "O’Brien – Straße"),
        ("Cafe\u0301 Noir", "Café Noir", "Cafe\u0301 Noir"),
        ("我住在北京市", "北京", "北京"),
        ("the Suplier", "Supplier", None),
        ("Anna", "ann", None),
        ("call 555-123 4567", "(555) 1234567", "555-123 4567"),
        ("anything", "", None),
    ],
)
def test_where_a_text_holds_a_value(text, value, place):
    assert found(text, value) == place


def test_a_number_that_stands_alone_comes_first():
    text = "A4 paper on 3/4/2025, 4 boxes"
    assert Spellings(text).find(4)[0][0] == text.index("4 boxes")


@pytest.mark.parametrize("locale", LOCALES.split())
def test_each_locale_is_read_as_it_writes(locale):
    for amount in map(Decimal, ("7.05", "1249.50", "1234567.89", "-2499")):
        text = f"Total: {format_currency(amount, 'EUR', locale=locale)}"
        assert found(text, amount), text
        assert not found(text, amount / 1000), text
    for month in range(1, 13):
        for style in ("short", "medium", "long", "full"):
            text = f"Date: {format_date(date(2025, month, 17), style, locale=locale)}"
            assert found(text, f"2025-{month:02}-17"), text
            assert not found(text, f"2025-{month:02}-18"), text
