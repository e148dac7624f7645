"""Compare licences across the ways that Sketchfab, GitHub and Thingiverse spell them."""

import re
from functools import cache

_CREATIVE_COMMONS_TERMS = {
    "by": r"\bby\b|attribution",
    "nc": r"\bnc\b|non ?commercial",
    "nd": r"\bnd\b|no ?deriv",
    "sa": r"\bsa\b|share ?alike",
}


@cache
def license_key(text: str) -> str:
    """ "by-nc" for "CC-BY-NC-4.0 (http://...)", and "mit" for "MIT License"."""
    words = " ".join(re.findall(r"[a-z0-9.]+", re.sub(r"\(?http\S*", "", text.lower())))
    if re.search(r"\bcc ?0\b|creative commons (zero|public domain)", words):
        return "cc0"
    if re.match(r"(cc |creative commons )|by( nc| nd| sa)*$", words):
        terms = [key for key, spelt in _CREATIVE_COMMONS_TERMS.items() if re.search(spelt, words)]
        return "-".join(terms) or words
    return "-".join(word for word in words.split() if word not in ("the", "license", "licence"))


def is_allowed(text: object, wanted: tuple[str, ...]) -> bool:
    """Anything is allowed if `wanted` is empty. Otherwise an unknown licence is not."""
    return not wanted or (isinstance(text, str) and license_key(text) in map(license_key, wanted))
