"""A YAML file's text, known to be safe to load."""

import contextlib

import yaml

from shardmill import limits
from shardmill.errors import UsageError
from shardmill.storage.text import read_text


def read_yaml_text(path: str) -> str:
    """Loaders recurse, and a few lines of aliases can stand for billions of values.

    The parser's events need neither. Its errors are left for the loader to meet again.
    """
    text = read_text(path)
    with contextlib.suppress(yaml.YAMLError):
        _check_size(path, text)
    return text


def _check_size(path: str, text: str) -> None:
    count = 0
    sizes: dict[str | None, int] = {}  # By anchor.
    unclosed: list[tuple[str | None, int]] = []  # Each with the count at its start.
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = count - start + 1
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unclosed) > limits.DEPTH:
            cause = f"nested deeper than the limit of {limits.DEPTH} levels"
        elif count > limits.YAML_VALUES:
            cause = f"over the limit of {limits.YAML_VALUES:,} values, counting what aliases repeat"
        else:
            continue
        line = event.start_mark.line + 1 if event.start_mark else 1
        raise UsageError(f"{path}, line {line}: the YAML is {cause}.")
