"""The marks that a script's writers treat as optional, and the letters that they use for one another.

Stored models depend on these rules, so a change to them needs a new value of `--spelling`.
"""

import re
import unicodedata
from itertools import dropwhile

_VOWEL_MARKS = (
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\ufb1e"  # These are Hebrew points and cantillation.
    "\u064b-\u0652\u0656-\u065f\u0670"  # These are Arabic vowels, shadda and sukun.
    "\u0610-\u061a\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed"  # These mark honour and recitation.
)
_MADDA_AND_HAMZA = "\u0653-\u0655"  # NFKC joins these to some letters, so only those left over are dropped.
_TATWEEL = "\u0640"

ALWAYS_OPTIONAL = re.compile(f"[{_VOWEL_MARKS}]")
"""The marks that go wherever they stand, and that never become part of a letter."""

_DROPPED = re.compile(f"[{_VOWEL_MARKS}{_MADDA_AND_HAMZA}{_TATWEEL}]")
_VARIANTS = {
    "\N{ARABIC LETTER ALEF}": "\u0622\u0623\u0625\u0671",  # These have madda, a hamza or wasla.
    "\N{ARABIC LETTER YEH}": "\u0649\u06cc\u06d2\u06d3",  # These are alef maksura, Farsi yeh and yeh barree.
    "\N{ARABIC LETTER HEH}": "\u0629\u06c0\u06c1\u06c2",  # These are teh marbuta, heh with yeh, and heh goal.
    "\N{ARABIC LETTER KAF}": "\N{ARABIC LETTER KEHEH}",
    "\N{GREEK SMALL LETTER SIGMA}": "\N{GREEK SMALL LETTER FINAL SIGMA}",
}
_USUAL_LETTERS = {ord(variant): letter for letter, variants in _VARIANTS.items() for variant in variants}

_GREEK = re.compile("[\u0370-\u03ff\u1f00-\u1fff]")
_AFTER_GREEK_LETTER = re.compile(r"(?<=[\u0391-\u03c9])[^\w\s]+")  # `re` cannot tell marks from punctuation.
_LATIN_ACCENTS = re.compile("(?<=[A-Za-z\xc0-\u02af\u1e00-\u1eff])[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff]+")


def with_usual_letters(text: str) -> str:
    """Text in NFKC without the optional marks of Arabic and Hebrew, and with one letter for all its variants."""
    return _DROPPED.sub("", text).translate(_USUAL_LETTERS)


def without_greek_accents(text: str) -> str:
    """Text with no marks on its Greek letters, which lose them whenever they are written in capitals."""
    if not _GREEK.search(text):
        return text
    return unicodedata.normalize("NFC", _AFTER_GREEK_LETTER.sub(_past_marks, unicodedata.normalize("NFD", text)))


def _past_marks(found: re.Match[str]) -> str:
    return "".join(dropwhile(lambda character: unicodedata.category(character)[0] == "M", found[0]))


def without_latin_accents(text: str) -> str:
    """Text with no marks on its Latin letters."""
    return unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", text)))


def with_teh_marbuta(word: str) -> str:
    """A folded word as Snowball's Arabic stemmer expects it, which knows feminine endings by their teh marbuta."""
    return word[:-1] + "\N{ARABIC LETTER TEH MARBUTA}" if word.endswith("\N{ARABIC LETTER HEH}") else word
