"""Works out a parsed expression in fractions, which are exact, for as long as they stay small."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Context, Decimal, DivisionByZero, Inexact, InvalidOperation, Overflow, Underflow
from fractions import Fraction

from innerpond_serving.tools.notation import PERCENT, CalculationError

_CONSTANTS = {
    "pi": Fraction("3.14159265358979323846264338327950288419716939937510582097494"),
    "e": Fraction("2.71828182845904523536028747135266249775724709369995957496697"),
}
_OF_A_LIST = ("min", "max", "sum", "mean")
_OF_NUMBERS = ("sqrt", "exp", "ln", "log", "log10", "log2", "pow", "abs", "round", "floor", "ceil")
NAMES = (*_OF_NUMBERS, *_OF_A_LIST, *_CONSTANTS)

_DIGITS = 60  # kept of what cannot be exact
_TRUSTED_DIGITS = 45
_MOST_EXPONENT = 1000
_MOST_BITS = 4000  # of a numerator or a denominator
_MOST_PLACES = 50


def decimal_context(digits: int) -> Context:
    traps = [DivisionByZero, InvalidOperation, Overflow, Underflow]
    return Context(prec=digits, Emin=-_MOST_EXPONENT, Emax=_MOST_EXPONENT, flags=[], traps=traps)


class Evaluation:
    """One expression's value, and whether anything was rounded on the way to it."""

    def __init__(self, numbers: Mapping[str, Decimal]) -> None:
        self._numbers = numbers
        self._context = decimal_context(_DIGITS)

    @property
    def is_exact(self) -> bool:
        return not self._context.flags[Inexact]

    def value(self, node: ast.expr) -> Fraction:
        match node:
            case ast.Name(name) if name in self._numbers:
                return self._number(self._numbers[name])
            case ast.Name(name) if name in _CONSTANTS:
                self._context.flags[Inexact] = True
                return _CONSTANTS[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.BinOp(left, operator, right):
                self._refuse_unclear_percentage(node)
                return self._bounded(self._operate(self.value(left), operator, self.value(right)))
            case ast.Call(ast.Name(name), [ast.List(items) | ast.Tuple(items)], []) if name in _OF_A_LIST:
                return self._bounded(self._call(name, [self.value(item) for item in items]))
            case ast.Call(ast.Name(name), arguments, []) if name in NAMES or name == PERCENT:
                return self._bounded(self._call(name, [self.value(argument) for argument in arguments]))
            case ast.Tuple() | ast.List():
                raise CalculationError("give one expression, with a point for decimals")
        raise CalculationError("an operator is missing or misplaced; write * for each multiplication")

    def _operate(self, left: Fraction, operator: ast.operator, right: Fraction) -> Fraction:
        match operator:
            case ast.Add():
                return left + right
            case ast.Sub():
                return left - right
            case ast.Mult() | ast.MatMult():
                return left * right
            case ast.Div():
                return left / right
            case ast.FloorDiv():
                return self._floor(left / right)
            case ast.Mod():
                return left - right * self._floor(left / right)
            case ast.Pow():
                return self._power(left, right)
        raise CalculationError("that operator is not understood")

    def _call(self, name: str, arguments: Sequence[Fraction]) -> Fraction:
        match name, arguments:
            case _, [x] if name == PERCENT:
                return x / 100
            case "sqrt", [x]:
                return self._in_decimal(self._context.sqrt, x)
            case "exp", [x]:
                return self._in_decimal(self._context.exp, x)
            case "ln" | "log", [x]:
                return self._logarithm(x)
            case "log", [x, base]:
                return self._logarithm(x) / self._logarithm(base)
            case "log2", [x]:
                return self._logarithm(x) / self._logarithm(Fraction(2))
            case "log10", [x]:
                return self._in_decimal(self._context.log10, x)
            case "pow", [base, exponent]:
                return self._power(base, exponent)
            case "abs", [x]:
                return abs(x)
            case "floor", [x]:
                return self._floor(x)
            case "ceil", [x]:
                return -self._floor(-x)
            case "round", [x]:
                return self._round(x, Fraction(0))
            case "round", [x, places]:
                return self._round(x, places)
            case "min", [_, *_]:
                return min(arguments)
            case "max", [_, *_]:
                return max(arguments)
            case "sum", [_, *_]:
                return self._sum(arguments)
            case "mean", [_, *_]:
                return self._sum(arguments) / len(arguments)
        raise CalculationError(f"`{name}` does not take {len(arguments)} arguments")

    def _sum(self, terms: Sequence[Fraction]) -> Fraction:
        total = Fraction(0)
        for term in terms:
            total = self._bounded(total + term)
        return total

    def _power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if exponent.denominator == 1 and _bits(base) * abs(exponent) <= _MOST_BITS:
            return base**exponent.numerator
        if abs(exponent) > 10 ** (_DIGITS - _TRUSTED_DIGITS):  # it would magnify the rounding of the base
            raise CalculationError("the exponent is too large")
        return self._in_decimal(self._context.power, base, exponent)

    def _logarithm(self, x: Fraction) -> Fraction:
        return self._in_decimal(self._context.ln, x)

    def _round(self, x: Fraction, places: Fraction) -> Fraction:
        """A half goes away from zero, as in a spreadsheet."""
        if places.denominator != 1 or abs(places) > _MOST_PLACES:
            raise CalculationError(f"`round` takes a whole number of places, up to {_MOST_PLACES}")
        unit = Fraction(10) ** -places.numerator
        size = self._floor(abs(x) / unit + Fraction(1, 2)) * unit
        return size if x >= 0 else -size

    def _floor(self, x: Fraction) -> Fraction:
        if not self.is_exact:  # log(1000, 10) may be a hair short of 3
            if abs(x) >= 10**_TRUSTED_DIGITS:
                raise CalculationError("too few digits are known for that")
            x = Fraction(decimal_context(_TRUSTED_DIGITS).divide(x.numerator, x.denominator))
        return Fraction(math.floor(x))

    def _in_decimal(self, function: Callable[..., Decimal], *arguments: Fraction) -> Fraction:
        result = function(*(self._context.divide(x.numerator, x.denominator) for x in arguments))
        if not result.is_finite():
            raise InvalidOperation
        return Fraction(result)

    def _number(self, written: Decimal) -> Fraction:
        if abs(written.adjusted()) > _MOST_EXPONENT:
            raise Overflow
        return Fraction(written)

    def _bounded(self, x: Fraction) -> Fraction:
        if _bits(x) <= _MOST_BITS:
            return x
        return Fraction(self._context.divide(x.numerator, x.denominator))

    def _refuse_unclear_percentage(self, node: ast.BinOp) -> None:
        if isinstance(node.op, ast.MatMult) and not _is_percentage(node.left):
            raise CalculationError("`of` is unclear; use * and brackets")
        has_percentage = _is_percentage(node.left) or _is_percentage(node.right)
        if isinstance(node.op, ast.Add | ast.Sub) and has_percentage and not self._is_rate(node):
            raise CalculationError("a sum such as 200 + 15% is unclear; write 200 * (1 + 15%), or 200 + 0.15")

    def _is_rate(self, node: ast.expr) -> bool:
        """As in 1 + 5% - 2%, which has one meaning."""
        match node:
            case ast.Name(name):
                return self._numbers.get(name) == 1
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._is_rate(left) and self._is_rate(right)
        return _is_percentage(node)


def _is_percentage(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_percentage(node.operand)
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == PERCENT


def _bits(x: Fraction) -> int:
    return max(x.numerator.bit_length(), x.denominator.bit_length())
