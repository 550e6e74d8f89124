"""Recognized spellings of missing values, booleans, currencies and summary row labels."""

import re

MISSING_WORDS = frozenset(
    [
        *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "none", "null", "(null)", "nil"),
        *("missing", "(blank)", "\\n", "?", ".", "..", "...", "-", "--", "---", "–", "—"),
        *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
        *("#spill!", "#calc!", "#wert!", "#zahl!", "#bezug!"),
    ]
)

# Spreadsheets save booleans in their user's language.
TRUE_FALSE = {
    **dict.fromkeys(["true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], True),
    **dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], False),
}
YES_NO = {"yes": True, "no": False}
BOOLEAN_WORDS = TRUE_FALSE | YES_NO
# A boolean column accepts these codes, but they do not cause a column to be inferred as boolean.
BOOLEAN_CODES = {
    **dict.fromkeys(["y", "t", "1", "1.0"], True),
    **dict.fromkeys(["n", "f", "0", "0.0"], False),
}

# This pattern must have the same meaning in Arrow's RE2 and in Python's `re`.
CURRENCY = r"(?:US|[RACS]|NZ|HK)?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|kr\.?|zł|Kč"
UNIT_SYMBOL = re.compile(f"%|{CURRENCY}")
"""A percent sign or a currency, as opposed to a unit word such as kg."""

TOTAL_LABEL = re.compile(
    r"(?:(?:grand |sub-?)?totals?|total général|totale|totaal|sum|summe|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|итого|合计|合計)(?: ?\(.*\))? ?:?",
    re.IGNORECASE,
)
SUMMARY_LABEL = re.compile(
    TOTAL_LABEL.pattern + "|total .+|.+ total|(?:average|mean|avg|mittelwert):?", re.IGNORECASE
)
