"""All of a run's expressions: the derivations in order, and then the condition."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.errors import Problems, UsageError
from shardmill.sql.expression import Expression


class Answer(NamedTuple):
    derived: dict[str, pa.Array]
    is_wanted: NDArray[np.bool_]  # Not left out by --where. These include the rows of `problems`.
    problems: Problems


@dataclass(frozen=True)
class Query:
    derive: Mapping[str, Expression]
    where: Expression | None

    @classmethod
    def parse(cls, derive: Mapping[str, str] | None, where: str | None) -> "Query | None":
        if not derive and where is None:
            return None
        return cls(
            {n: Expression.parse(f"--derive {n}", text) for n, text in (derive or {}).items()},
            None if where is None else Expression.parse("--where", where),
        )

    def may_use(self, column: str) -> bool:
        """Before all the columns are known."""
        expressions = filter(None, (*self.derive.values(), self.where))
        return any(name.lower() == column.lower() for each in expressions for name in each.names)

    def inputs(self, known: Collection[str]) -> list[str]:
        """The source's columns that are needed."""
        used: set[str] = set()
        derived: set[str] = set()
        for name, expression in (*self.derive.items(), ("", self.where)):
            if expression:
                used |= set(expression.columns(sorted({*known, *derived}))) - derived
                derived.add(name)
        return sorted(used)

    def check(self, types: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
        """Gives the derived columns' types."""
        derived: dict[str, pa.DataType] = {}
        for name, expression in self.derive.items():
            derived[name] = expression.result_type({**types, **derived})
        if self.where and (kind := self.where.result_type({**types, **derived})) != pa.bool_():
            raise UsageError(
                f"--where must be true or false, as `fare > 0` is, but {self.where.text} gives "
                f"{kind}."
            )
        return derived

    def run(
        self, inputs: Mapping[str, pa.Array], unread: Mapping[str, Problems], count: int
    ) -> Answer:
        """`unread` are the cells of each input that hold no value of its type."""
        columns, faults = dict(inputs), dict(unread)

        def evaluate(expression: Expression) -> tuple[pa.Array, Problems]:
            used = expression.columns(columns)
            values, problems = expression.evaluate({name: columns[name] for name in used}, count)
            for name in used:
                problems |= faults.get(name, {})
            return values, problems

        problems: Problems = {}
        for name, expression in self.derive.items():
            columns[name], faults[name] = evaluate(expression)
            problems = faults[name] | problems
        is_wanted = np.ones(count, bool)
        if self.where:
            holds, undecided = evaluate(self.where)
            is_wanted = np.array(holds.fill_null(False).to_numpy(zero_copy_only=False))
            is_wanted[list(undecided)] = True
            # A row that is left out needs no derived value, so `x > 0` guards `ln(x)`.
            problems = undecided | {row: p for row, p in problems.items() if is_wanted[row]}
        return Answer({name: columns[name] for name in self.derive}, is_wanted, problems)
