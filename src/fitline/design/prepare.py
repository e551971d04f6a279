"""Opens the data for a request, and learns the levels and transforms that its formula needs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.conditions import absent_levels
from fitline.design.design import INTERCEPT, Design
from fitline.design.levels import Levels, Seen
from fitline.design.plan import Plan, make_plan, wanted_columns, weights_expression
from fitline.design.preparation.dot import empty_columns, id_columns
from fitline.design.reader import Reader, cluster_columns, require_columns
from fitline.design.rereading import rows_at
from fitline.design.screen import Screen, UsableRows
from fitline.design.series.history import History
from fitline.design.series.learning import learn_calendar
from fitline.design.series.notes import notes_on_time
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.design.terms.catalogue import CONSTANTS, constants_beside
from fitline.design.terms.contract import Total, built_on, function_of
from fitline.engine import Reducer
from fitline.exceptions import DataError, FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.tokens import checked_text
from fitline.methods import METHODS
from fitline.notes import Note, Topic
from fitline.request import Options, Request
from fitline.sources import Field, Table
from fitline.wording import counted

MAX_COLUMNS = 5_000  # the cross-products of this many take 200 MB, and several are held at once


def prepare(
    request: Request, source: Source, max_columns: int = MAX_COLUMNS, no_small_groups: bool = False
) -> tuple[Stream, list[Note]]:
    """The model's rows, and notes on how they were read."""
    options, text = request.options, checked_text(request.formula)
    if cluster_columns(options.cluster, ()) != list(options.cluster):
        header = source.open(options.cluster, request.reading, labels=options.cluster).header
        options = replace(options, cluster=tuple(cluster_columns(options.cluster, header)))
    wanted = wanted_columns(text, options)
    table = source.open(
        wanted.names,
        request.reading,
        everything=wanted.formula.has_dot,
        labels=wanted.labels,
        ids=wanted.ids,
        numbers=wanted.numbers,
    )
    if not CONSTANTS.keys().isdisjoint(wanted.names):
        wanted = wanted_columns(text, options, constants_beside(table.fields))
    require_columns(table, wanted.formula.mentioned, text)
    require_columns(table, wanted.keys)
    for expression in filter(
        None, (wanted.where, weights_expression(options.weights, table.fields))
    ):
        require_columns(table, expression.columns(), expression.text if expression.operands else "")
    if not table.n_rows:
        raise DataError(f"There are no rows in {table.name}.")

    def reopen(names: Sequence[str]) -> Table:
        added = [name for name in names if name not in table.fields]
        labels, ids = [*wanted.labels, *added], [*wanted.ids, *added]
        return source.open(names, request.reading, labels=labels, ids=ids, numbers=wanted.numbers)

    kinds = tuple((name, field.kind) for name, field in table.fields.items())
    takes_classes = METHODS[request.method].takes_classes
    planned = partial(
        make_plan, text, options, kinds, _meanings(table, wanted.compared), takes_classes
    )
    plan, left_out = planned(), dict[str, str]()
    if plan.design.dot:
        unnamed = [name for name in plan.design.dot if name not in wanted.formula.mentioned]
        takes_many_levels = max_columns > MAX_COLUMNS or bool(options.min_level)
        left_out = id_columns(table, source.engine, unnamed, takes_many_levels)
        left_out |= empty_columns(table, source.engine, unnamed) if options.impute else {}
        plan = planned(tuple(left_out)) if left_out else plan
    others = partial(rows_at, source, request.reading, table.n_rows)
    reader = Reader(table, source.engine, plan.screen, reopen, read_others=others)
    design, notes = plan.design, [*table.notes, *dict.fromkeys(left_out.values()), *plan.notes]
    if plan.needs:
        calendar = learn_calendar(table, source.engine, options)
        design = replace(design, scope=replace(design.scope, calendar=calendar))
        reader = replace(reader, screen=replace(plan.screen, scope=design.scope))
        reader = History(plan.needs, calendar, calendar).given_to(reader)
        notes += notes_on_time(calendar, design.formula)
    fields = table.fields.items()
    signs = {name: each.sign for name, each in fields if each.sign}
    conventions = {name: each.convention for name, each in fields if each.convention is not None}
    if signs or conventions:
        design = replace(design, signs=signs, conventions=conventions)
    if wanted.where:
        notes += absent_levels(wanted.where, table.fields)
    if options.impute or options.min_level:
        reader, on_preparing = _with_preparation(reader, plan, options, no_small_groups)
        design = replace(design, preparation=reader.screen.preparation)
        notes += on_preparing
    if plan.transforms:
        reader = _with_transforms(reader, plan.transforms)
    if plan.transforms or plan.factors:
        design = replace(
            design, scope=reader.screen.scope, levels=learn_levels(reader, plan.factors)
        )
    _check_width(design, max_columns)
    for name, levels in design.levels.items():
        if len(levels) == 1:
            notes.append(
                f"`{name}` has only one level, `{levels.labels[0]}`, so it has nothing to compare."
            )
    return Stream(reader, design), [Note(Topic.READING, text) for text in notes]


def _meanings(table: Table, compared: Collection[str]) -> tuple[tuple[str, Field], ...]:
    """What comparisons and new rows need to know of each column, besides its kind."""
    meanings = []
    for name, field in table.fields.items():
        has_calendar = field.zone or field.offsets or field.first_year
        if has_calendar or field.codes or (name in compared and field.kind == "text"):
            order = field.order if field.ordered and name in compared else None
            calendar = field.zone, field.offsets, field.first_year
            kept = Field(field.kind, order, bool(order), *calendar, field.codes, field.spellings)
            meanings.append((name, kept))
    return tuple(meanings)


def _with_preparation(
    reader: Reader, plan: Plan, options: Options, no_small_groups: bool
) -> tuple[Reader, list[str]]:
    from fitline.design.preparation.learning import learn_preparation
    from fitline.design.preparation.roles import preparable_columns

    roles = preparable_columns(plan.design, plan.factors, plan.screen.weights, options)
    preparation, notes = learn_preparation(reader, roles, options, no_small_groups)
    return replace(reader, screen=replace(reader.screen, preparation=preparation)), notes


def _with_transforms(reader: Reader, calls: Sequence[Expression]) -> Reader:
    """Each transform learns in turn, from the rows that are not filtered out or weighted zero."""
    scope = replace(reader.screen.scope, learned={})
    screen = replace(reader.screen, scope=scope)
    weighted = Screen.requiring(scope, [screen.weights] if screen.weights else [])
    lenient = replace(screen, required=weighted.required, optional=weighted.optional, finite=())
    for call in calls:
        totals = [_total_over(replace(reader, screen=lenient), each) for each in call.operands]
        scope.learned[call.text] = function_of(call).learn(call, totals)
    return replace(reader, screen=screen)


def _total_over(reader: Reader, argument: Expression) -> Total:
    """Sums a step over the argument's finite values. As in R, other columns' gaps do not matter."""
    screen = reader.screen

    def total(step: Callable[[np.ndarray, np.ndarray], Any]) -> Any:
        def on_block(kept: UsableRows) -> Any:
            values = np.asarray(screen.scope.values(argument, kept), float)
            finite = np.isfinite(values)
            return step(values[finite], screen.copies_of(kept)[finite])

        return reader.fold_some(Reducer(on_block))

    return total


def learn_levels(reader: Reader, factors: Sequence[Expression]) -> dict[str, Levels]:
    if not factors:
        return {}
    scope = reader.screen.scope
    step = Reducer(lambda kept: tuple(Seen(scope.values(factor, kept)) for factor in factors))
    seen_of_each = reader.fold_some(step)
    found = {}
    for factor, seen in zip(factors, seen_of_each, strict=True):
        bare = built_on(factor)[0]
        while bare.function.moves_in_time and scope.kind_of(bare) == "text":
            bare = bare.operands[0]
        field = reader.table.fields[bare.value] if bare.operator == "column" else None
        levels = seen.levels(scope.kind_of(factor), field)
        if reader.screen.preparation:
            levels = levels.with_added_last()
        if not np.isfinite(levels.numbers).all():
            raise DataError(f"`{factor.text}` is infinite or undefined in some rows.")
        found[factor.text] = function_of(factor).arranged(factor, levels, scope)
    return found


def _check_width(design: Design, limit: int) -> None:
    if design.width - 2 > limit:
        raise DataError(
            f"The model has {design.width - 2:,} columns besides the intercept, and the limit is "
            f"{limit:,}.{widest_factor(design)}"
        )
    names = design.names[design.reported]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        hint = " Rename that column." if twice == INTERCEPT else ""
        raise FormulaError(f"Two terms would both be called `{twice}`.{hint}")


def widest_factor(design: Design) -> str:
    """A sentence that names the factor behind most of the columns, if there is one."""
    widest = max(design.terms + design.instruments, key=lambda term: term.width, default=None)
    factors = [v.text for v in widest.term if v.text in design.levels] if widest else []
    if not widest or not factors or 2 * widest.width < design.width:
        return ""
    name = max(factors, key=lambda factor: len(design.levels[factor]))
    return (
        f" `{name}` has {counted(len(design.levels[name]), 'level')}. Leave it out, or absorb it "
        "by moving it after a bar, as in y ~ x | group."
    )
