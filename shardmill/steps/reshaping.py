"""The steps that change records as they are read, before any split is assigned or image opened."""

from collections.abc import Callable
from dataclasses import replace

from shardmill.config.convert import ConvertOptions
from shardmill.records.plan import Plan
from shardmill.records.schema import Labels
from shardmill.steps.class_choice import with_chosen_classes
from shardmill.steps.fixes import Fixes, with_fixes
from shardmill.steps.small_boxes import check_has_boxes
from shardmill.steps.sql import with_sql

# Each gives the plan with its own step, schema and warnings added. It also gets OUTPUT's class ids.
_PLANNERS: tuple[Callable[[Plan, ConvertOptions, Labels], Plan], ...] = (
    with_chosen_classes,
    check_has_boxes,
    with_sql,
)


def reshaped(
    options: ConvertOptions, earlier: Labels, plan: Plan, fixes: Fixes | None = None
) -> Plan:
    """The plan for the records as these steps leave them."""
    result = with_fixes(plan, options, earlier, fixes)
    for planner in _PLANNERS:
        result = planner(result, options, earlier)
    return replace(result, as_read=plan) if result.steps else result
