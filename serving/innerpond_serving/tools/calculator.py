"""The built-in tool, since speakers slip in arithmetic."""

import re
from collections.abc import Mapping
from decimal import Inexact, InvalidOperation, Overflow, Underflow
from fractions import Fraction
from typing import Any

from innerpond.toolbox import Tool, ToolError
from innerpond_serving.tools.arithmetic import NAMES, Evaluation, decimal_context
from innerpond_serving.tools.notation import CalculationError, parse
from innerpond_serving.upstreams import CALCULATOR

_MOST_CHARS = 1000
_EXACT_DIGITS = 40
_ROUNDED_DIGITS = 15

TOOL = Tool(
    name=CALCULATOR,
    server=CALCULATOR,
    description=(
        f"Works out one arithmetic expression. It knows + - * / // % **, brackets, and {', '.join(NAMES)}."
    ),
    parameters={
        "type": "object",
        "properties": {
            "expression": {"type": "string", "description": "Without units, such as 1200 * (1 + 5%) ** 3"}
        },
        "required": ["expression"],
    },
)


def run(arguments: Mapping[str, Any]) -> str:
    expression = arguments.get("expression")
    if type(expression) not in (str, int, float):
        raise ToolError('The calculator needs an `expression`, such as "12 * 7".', "tool_error")
    try:
        return _calculate(str(expression))
    except CalculationError as error:
        reason = str(error)
    except ZeroDivisionError:
        reason = "it divides by zero"
    except (Overflow, Underflow):
        reason = "a number in it is too large or too small"
    except InvalidOperation:
        reason = "it has no real value"
    except (RecursionError, MemoryError):  # Python's parser raises the second
        reason = "it is nested too deeply"
    raise ToolError(f"The calculator cannot work this out: {reason}.", "tool_error")


def _calculate(expression: str) -> str:
    """The result repeats the expression, so that it can be quoted alone."""
    if len(expression) > _MOST_CHARS:
        raise CalculationError("it is too long; work it out in parts")
    expression = " ".join(expression.split()).strip("=? `")
    tree, numbers = parse(expression, NAMES)
    evaluation = Evaluation(numbers)
    value = evaluation.value(tree)
    digits, has_every_digit = _written(value, _EXACT_DIGITS)
    if has_every_digit and evaluation.is_exact:
        result = f"{expression} = {digits}"
    else:
        rounded, _ = _written(value, _ROUNDED_DIGITS)
        result = f"{expression} ≈ {rounded}"
    if re.search(r"\blog ?\(", expression, re.IGNORECASE):
        result += " (log with no base is the natural logarithm)"
    return result


def _written(value: Fraction, most_digits: int) -> tuple[str, bool]:
    """The digits, and whether they are all that there are."""
    context = decimal_context(most_digits)
    number = context.divide(value.numerator, value.denominator).normalize(context)
    form = "f" if abs(number.adjusted()) < most_digits else "e"
    return format(number, form), not context.flags[Inexact]
