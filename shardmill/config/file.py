"""`--config` files: YAML with an option a key."""

import os
import re
from typing import Any
from urllib.parse import quote

import yaml

from shardmill import storage
from shardmill.config.database import precedes_password
from shardmill.config.safe_yaml import read_yaml_text
from shardmill.errors import UsageError
from shardmill.messages import is_secret_name


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's keys, with `${VARIABLE}` filled in.

    Every scalar stays text, for the option's own parser to read as it reads a flag. YAML's
    guesses would turn a column called `no` into False, and a seed of `010` into 8.
    """
    name = os.fsdecode(path)
    text = read_yaml_text(storage.resolve(path))
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Put a value that starts with * in quotes." if "alias" in str(error) else ""
        if "\xa0" in text:
            hint += " The file has no-break spaces: replace them with plain ones."
        raise UsageError(f"{name}{line}: this isn't valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{name}: this isn't valid YAML: {error}") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{name}: expected lines of `option: value`.")
    config: dict[str, Any] = _value(root, name, depth=0)
    return config


def _value(node: yaml.Node, name: str, depth: int, option: str = "") -> Any:
    place = f"{name}, line {node.start_mark.line + 1}"
    if depth > 4:
        raise UsageError(f"{place}: no option nests this deep.")
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, name, depth + 1, option) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, item in node.value:
            place = f"{name}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UsageError(f"{place}: expected `name: value`.")
            if key.value in mapping:
                raise UsageError(f"{place}: {key.value} is given twice.")
            mapping[key.value] = _value(item, name, depth + 1, option or key.value)
        return mapping
    if node.tag.endswith(":null"):
        return None
    if re.search(r"\$\{[^}]*$", node.value):
        raise UsageError(f"{place}: a ${{ has no closing }}.")
    return re.sub(r"\$\{([^}]*)\}", lambda match: _variable(match, place, option), node.value)


def _variable(match: re.Match[str], place: str, option: str) -> str:
    variable = match[1]
    is_password = option == "source" and precedes_password(match.string[: match.start()])
    if not variable.isidentifier():
        raise UsageError(f"{place}: expected a plain ${{VARIABLE}}, not ${{{variable}}}.")
    if is_secret_name(variable) and not (is_password or option == "beam_args"):  # Never stored.
        raise UsageError(
            f"{place}: {variable} looks like a credential, and {option} could be stored or logged. "
            "Only beam_args and a database URL's password may use it. If it is no secret, rename "
            "the variable."
        )
    if not os.environ.get(variable):
        raise UsageError(f"{place}: the variable {variable} is not set, or is empty.")
    value = os.environ[variable]
    return quote(os.fsencode(value), safe="") if is_password else value
