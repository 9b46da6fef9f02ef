"""Whether words that aren't UTF-8 read as Windows-1252 or as GBK, and as nothing else.

Statistical detectors need far more text than a class list or a column of names has, and always
give an answer. These rules ask whether the reading is spelled like text, and otherwise give none.
"""

import re
from collections.abc import Sequence

NAMES = {"cp1252": "Windows-1252", "gb18030": "GBK"}

_SHOWN = ("cp1252", "cp1250", "cp1251", "cp1254", "mac_roman", "gbk", "big5", "cp932", "cp949")
_RUN = re.compile(r"[^\x00-\x7f]+")
_LETTERS = frozenset(map(chr, range(0xC0, 0xFF))) - set("\xd7\xf7") | set("ŠšŽžŒœ")
_JOINERS = frozenset("\u2019\u2018\xb4\u2013\u2014\xa0\xad·…°µ\xd7")  # May stand inside a word.
_SIGNS = _JOINERS | set("€£¥¢§©®™±²³¼½¾«»¿¡ªº“”„•÷‰†")
_LAST_HANGUL_ROW = 0xC8


def guess(words: Sequence[bytes]) -> str | None:
    is_western, is_chinese = _is_western(words), _is_chinese(words)
    if is_western == is_chinese:
        return None
    return "cp1252" if is_western else "gb18030"  # Which holds all of GBK.


def describe(words: Sequence[bytes]) -> str:
    """One word in several encodings, so that the user can pick the one that reads well."""
    odd = [word for word in words if not _is_utf8(word)] or [b"\xff"]
    word = next((word for word in odd if not _is_western([word])), odd[0])
    readings: dict[str, str] = {}
    for name in _SHOWN:
        if "\ufffd" not in (text := word.decode(name, "replace")):
            readings.setdefault(text[:20], name)
    choices = [f"{name} gives {text!r}" for text, name in readings.items()]
    return ", ".join([*choices, "or it is utf-8 with damaged lines"])


def _is_utf8(word: bytes) -> bool:
    return "\ufffd" not in word.decode("utf-8", "replace")


def _is_western(words: Sequence[bytes]) -> bool:
    if not words or any(_is_utf8(word) for word in words):  # Part of the file is UTF-8.
        return False
    texts = [word.decode("cp1252", "replace") for word in words]
    seen = set("".join(texts).lower())
    # Turkish and Czech letters sit where Windows-1252 has Icelandic, Danish and Italian ones.
    is_turkish = seen & set("ýþð") and not seen & set("áíóúæ")
    is_czech = seen & set("øìùè") and (seen & set("ýšž") or {"ø", "ì"} <= seen) and "ñ" not in seen
    odd = sum(not all(_is_spelled(text, run) for run in _RUN.finditer(text)) for text in texts)
    return not (is_turkish or is_czech) and odd <= len(texts) // 20


def _is_spelled(text: str, run: re.Match[str]) -> bool:
    before, after = text[: run.start()][-1:], text[run.end() :][:1]
    letters = [character for character in run[0] if character in _LETTERS]
    signs = set(run[0]) - _LETTERS
    if len(letters) > 3 or len(run[0]) > 4 or not signs <= _SIGNS:
        return False
    if before.isalpha() and after.isalpha() and not signs <= _JOINERS:
        return False
    if len(run[0]) > 1 and letters and not (before.isalpha() or after.isalpha()):
        return False
    if run[0][0] in "£¥³" and after.isalpha():  # Polish letters, in Windows-1250.
        return False
    pairs = zip(before + run[0], run[0] if before else run[0][1:], strict=False)
    return not any(a.islower() and b.isupper() and b in _LETTERS for a, b in pairs)


def _is_chinese(words: Sequence[bytes]) -> bool:
    characters = {c for word in words for c in word.decode("gb18030", "replace") if not c.isascii()}
    if "\ufffd" in characters and len(characters) < 50:
        return False
    codes = [character.encode("gb2312", "ignore") for character in characters]
    common = [code for code in codes if code and 0xB0 <= code[0] <= 0xD7]  # GB 2312's first level.
    punctuation = sum(code[:1] in (b"\xa1", b"\xa2", b"\xa3") for code in codes)
    # Korean decodes as common Chinese too, but only ever from the first rows.
    is_korean = len(common) >= 5 and max(common)[0] <= _LAST_HANGUL_ROW
    return bool(common) and not is_korean and len(common) + punctuation >= 0.75 * len(codes)
