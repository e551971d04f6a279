"""Which columns may be filled or pooled, going by what the formula does with them."""

from collections.abc import Iterable
from typing import NamedTuple

from fitline.design.design import Design, factor_column
from fitline.design.plan import columns_of
from fitline.design.screen import required_columns
from fitline.formula.expressions import Expression
from fitline.options import Options


class Preparable(NamedTuple):
    numbers: tuple[str, ...]  # whose gaps the median can fill
    labels: tuple[str, ...]  # whose gaps can become a level
    levels: tuple[str, ...]  # that only name levels, and so can be pooled
    factors: tuple[str, ...]  # those of them that have coefficients, and are not absorbed


def preparable_columns(
    design: Design, factors: Iterable[Expression], weights: Expression | None, options: Options
) -> Preparable:
    """A column is left alone if any of its uses needs its true values.

    A filled endogenous term would weaken the first stage and not the reduced form, which biases
    their ratio. A filled value less its true lag would be no difference at all.
    """
    formula, scope = design.formula, design.scope
    endogenous = [variable for term in formula.endogenous for variable in term]
    moved = [p for each in formula.variables for p in each.walk() if p.function.moves_in_time]
    exact = [formula.response, weights, *formula.offsets, *formula.slope_variables, *moved]
    fixed = {*columns_of(exact), *options.cluster, *options.by, options.time, options.unit}
    exogenous = [variable for term in formula.terms for variable in term]
    fixed |= set(columns_of(endogenous)) - set(columns_of(exogenous))

    variables, effects = formula.variables[1:], [n for each in formula.absorbed for n in each]
    coded = {factor: name for factor in factors if (name := factor_column(factor))}
    computed = set(columns_of(variable for variable in variables if variable not in coded))
    required = [name for variable in variables for name in required_columns(variable)]
    names = [name for name in dict.fromkeys([*required, *effects]) if name not in fixed]

    levels = [name for name in names if name not in computed]
    is_ranked = {name for name, field in scope.fields.items() if field.ordered}
    texts = [name for name in names if scope.kinds[name] == "text" and name not in is_ranked]
    return Preparable(
        numbers=tuple(name for name in names if name in computed and scope.kinds[name] != "text"),
        labels=tuple(dict.fromkeys([*levels, *texts])),
        levels=tuple(levels),
        factors=tuple(name for name in levels if name in coded.values()),
    )
