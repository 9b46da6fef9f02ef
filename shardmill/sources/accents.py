"""macOS and Linux store accents differently, so a file may spell a path unlike the disk."""

from unicodedata import normalize


def spellings(path: str) -> list[str]:
    """As it is written, and then the others. Folder and file may come from different systems."""
    if path.isascii():
        return [path]
    folder, slash, name = path.rpartition("/")
    return list(dict.fromkeys(f + slash + n for f in _forms(folder) for n in _forms(name)))


def _forms(text: str) -> tuple[str, ...]:
    return text, normalize("NFD", text), normalize("NFC", text)
