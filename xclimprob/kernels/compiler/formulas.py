"""Branch-free scalar formulas that are traced straight into a kernel's machine code.

Inside numba a literal such as ``0.5`` turns float32 arithmetic into float64, and every helper
costs a tenth of a second to compile. A ``@formula`` has neither problem: Python runs it once, on
stand-in values that write down each operation in the precision of its first argument.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from xclimprob.kernels.compiler.lanes import VALUES

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def operate(self: "Value", other: Any) -> "Value":
        pair = (self.code, self.like(other).code)
        code = getattr(self.builder, name)(*(pair[::-1] if reflected else pair), flags=["contract"])
        return Value(self.builder, code)

    return operate


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    def compare(self: "Value", other: Any) -> "Value":
        code = self.builder.fcmp_ordered(symbol, self.code, self.like(other).code)
        return Value(self.builder, code)

    return compare


class Value:
    """A stand-in for a float or a truth value, or lanes of them. Comparisons with NaN are false."""

    def __init__(self, builder: ir.IRBuilder, code: ir.Value) -> None:
        self.builder, self.code = builder, code

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __and__(self, other: "Value") -> "Value":
        return Value(self.builder, self.builder.and_(self.code, other.code))

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.code))

    def __abs__(self) -> "Value":
        return self._call("llvm.fabs")

    def sqrt(self) -> "Value":
        return self._call("llvm.sqrt")

    def pick(self, single: Any, double: Any) -> Any:
        """The first argument when tracing in float32, the second in float64."""
        return single if isinstance(self.code.type, ir.FloatType) else double

    def like(self, other: "Value | float") -> "Value":
        """A number as a constant of this precision."""
        if isinstance(other, Value):
            return other
        return Value(self.builder, ir.Constant(self.code.type, float(other)))

    def with_bits(self, operation: str, operand: int) -> "Value":
        """An integer operation (``shl``, ``lshr``, ``and_``, ``or_``) on the bit pattern."""
        integer = ir.IntType(self.pick(32, 64))
        if isinstance(self.code.type, ir.VectorType):
            integer = ir.VectorType(integer, self.code.type.count)
        bits = self.builder.bitcast(self.code, integer)
        changed = getattr(self.builder, operation)(bits, ir.Constant(integer, operand))
        return Value(self.builder, self.builder.bitcast(changed, self.code.type))

    def _call(self, name: str) -> "Value":
        function = self.builder.module.declare_intrinsic(name, [self.code.type])
        return Value(self.builder, self.builder.call(function, [self.code]))


def where(condition: Value, chosen: Value | float, other: Value | float) -> Value:
    """Select without branching. At least one of the alternatives is a Value."""
    model = chosen if isinstance(chosen, Value) else other
    assert isinstance(model, Value)
    code = model.builder.select(condition.code, model.like(chosen).code, model.like(other).code)
    return Value(model.builder, code)


def at_most(x: Value, limit: Value | float) -> Value:
    """The smaller of the two; NaN if ``x`` is, and ``x`` if the limit is."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: Value | float) -> Value:
    """The larger of the two; NaN if ``x`` is, and ``x`` if the limit is."""
    return where(x < limit, limit, x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def formula(function: _Function) -> _Function:
    """Make a function of Values callable on numbers inside kernels, and in other formulas.

    One of a single argument also takes lanes, unless it uses ``abs`` or ``sqrt``.
    """

    class _Typing(AbstractTemplate):
        key = function

        def generic(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
            precision = args[0] if args[0] in (types.float32, VALUES) else types.float64
            return signature(precision, *(precision for _ in args))

    infer_global(function, types.Function(_Typing))

    @lower_builtin(function, VALUES)
    @lower_builtin(function, types.VarArg(types.Float))
    def _lower(context: Any, builder: ir.IRBuilder, called: Any, args: Sequence[Any]) -> Any:
        return function(*(Value(builder, code) for code in args)).code

    return function
