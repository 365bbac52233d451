"""A Numba type for 16 numbers at once, which LLVM maps to whatever vector registers the processor has.

Arithmetic, comparisons, `min`, `max`, `abs` and the functions here work lane by lane, and a plain number stands for all
lanes. So triangle set-up and shading are written as for one triangle or one fragment. Floats and integers are 32-bit.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

LANES = 16


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), LANES))


FLOATS, INTEGERS, MASK = Lanes(types.float32), Lanes(types.int32), Lanes(types.boolean)
_I32 = ir.IntType(32)


def _also_plain(function: Callable[..., Any]) -> Any:
    """Compile a function's body for plain numbers, as CUDA threads have. Its meaning for lanes comes below."""

    @overload(function, strict=False, jit_options={"forceinline": True})
    def choose(*kinds: Any) -> Any:
        return None if any(isinstance(kind, Lanes) for kind in kinds) else function

    return function


@_also_plain
def where(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


@_also_plain
def floor(x: Any) -> Any:
    return np.float32(math.floor(x))


@_also_plain
def to_int(x: Any) -> Any:
    return np.int32(x)


@_also_plain
def to_float(x: Any) -> Any:
    return np.float32(x)


@_also_plain
def bits_of(x: Any) -> Any:
    """The integer that has a float's bits."""
    return np.float32(x).view(np.int32)


@_also_plain
def like(_model: Any, integer: Any) -> Any:
    """An integer, in every lane if the model has lanes."""
    return integer


@_also_plain
def any_lane(mask: Any) -> Any:
    return mask


@_also_plain
def gather(array: Any, index: Any) -> Any:
    """`array[index]` of a flat float32 or int32 array."""
    return array[index]


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A value as `lanes`: a plain number goes into every lane."""
    wanted = context.get_value_type(lanes)
    if kind == lanes:
        return value
    if isinstance(kind, Lanes):
        return (builder.uitofp if kind == MASK else builder.sitofp)(value, wanted)
    first = builder.insert_element(wanted(None), context.cast(builder, value, kind, lanes.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))


def _common(*kinds: Any) -> Lanes:
    elements = [getattr(kind, "element", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return FLOATS
    return MASK if all(isinstance(element, types.Boolean) for element in elements) else INTEGERS


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _binary(function: Any, on_floats: Any, on_integers: Any, result: Lanes | None = None) -> None:
    @type_callable(function)
    def typing(_context: Any) -> Callable[..., Any]:
        return lambda a, b: (result or _common(a, b)) if isinstance(a, Lanes) or isinstance(b, Lanes) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(*signature.args)
        a, b = (_spread(context, builder, *pair, lanes) for pair in zip(values, signature.args, strict=True))
        return (on_floats if lanes == FLOATS else on_integers)(builder, a, b)

    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes), (Lanes, types.Boolean):
        lower_builtin(function, *kinds)(lower)


def _unary(function: Any, result: Lanes, emit: Any) -> None:
    type_callable(function)(lambda _context: lambda x: result if isinstance(x, Lanes) else None)
    lower_builtin(function, Lanes)(
        lambda context, builder, _signature, values: emit(builder, values[0], context.get_value_type(result))
    )


def _compare(method: Any, sign: str, choose: bool = False) -> Any:
    if choose:
        return lambda builder, a, b: builder.select(method(builder, sign, a, b), a, b)
    return lambda builder, a, b: method(builder, sign, a, b)


_B = ir.IRBuilder
for _name, _floats, _integers in (
    ("add", _B.fadd, _B.add),
    ("sub", _B.fsub, _B.sub),
    ("mul", _B.fmul, _B.mul),
    ("truediv", _B.fdiv, None),
    ("and_", None, _B.and_),
    ("or_", None, _B.or_),
    ("lshift", None, _B.shl),
    ("rshift", None, _B.ashr),
):
    _binary(getattr(operator, _name), _floats, _integers)
    _binary(getattr(operator, "i" + _name.rstrip("_")), _floats, _integers)
for _name, _sign in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!="):
    _binary(getattr(operator, _name), _compare(_B.fcmp_ordered, _sign), _compare(_B.icmp_signed, _sign), MASK)
for _function, _sign in (min, "<"), (max, ">"):  # the second argument wins over NaN
    _binary(_function, _compare(_B.fcmp_ordered, _sign, True), _compare(_B.icmp_signed, _sign, True))
for _rule, _name in (abs, "fabs"), (floor, "floor"), (math.sqrt, "sqrt"):
    _unary(_rule, FLOATS, lambda builder, x, kind, name=_name: _llvm(builder, f"{name}.v{LANES}f32", kind, x))
_unary(operator.neg, FLOATS, lambda builder, x, _: builder.fneg(x))
_unary(to_int, INTEGERS, _B.fptosi)
_unary(to_float, FLOATS, _B.sitofp)
_unary(bits_of, INTEGERS, _B.bitcast)

type_callable(where)(lambda _context: lambda condition, yes, no: _common(yes, no) if condition == MASK else None)
type_callable(like)(lambda _context: lambda model, integer: INTEGERS if isinstance(model, Lanes) else None)
type_callable(gather)(lambda _context: lambda array, index: Lanes(array.dtype) if index == INTEGERS else None)


@lower_builtin(where, Lanes, types.Any, types.Any)
def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    yes, no = (_spread(context, builder, values[k], signature.args[k], signature.return_type) for k in (1, 2))
    return builder.select(values[0], yes, no)


@lower_builtin(like, Lanes, types.Integer)
def _like(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _spread(context, builder, values[1], signature.args[1], INTEGERS)


@lower_builtin(gather, types.Array, Lanes)
def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    result = context.get_value_type(signature.return_type)(None)
    for lane in map(_I32, range(LANES)):
        index = builder.zext(builder.extract_element(values[1], lane), ir.IntType(64))
        result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
    return result


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(Lanes(array.dtype)).as_pointer())


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """The 16 numbers of a contiguous array from a flat index on."""
    return Lanes(array.dtype)(array, start), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_typing: Any, array: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        spread = _spread(context, builder, values[2], value, Lanes(array.dtype))
        builder.store(spread, _address(context, builder, signature, values), align=4)

    return types.void(array, start, value), emit


def _shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))


@intrinsic
def gather_four(_typing: Any, array: Any, index: Any) -> Any:
    """`array[index + k]` for k from 0 to 3. Each lane's four are read at once and then transposed."""
    result = types.UniTuple(Lanes(array.dtype), 4)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        four = ir.VectorType(context.get_value_type(array.dtype), 4).as_pointer()

        def read(lane: int) -> Any:
            start = builder.zext(builder.extract_element(values[1], _I32(lane)), ir.IntType(64))
            return builder.load(builder.bitcast(builder.gep(data, [start]), four), align=4)

        def in_each_four(first: Any, second: Any, order: tuple[int, ...]) -> Any:
            return _shuffle(builder, first, second, (start + k for start in range(0, LANES, 4) for k in order))

        rows = []
        for lane in range(4):
            low, high = (_shuffle(builder, read(lane + k), read(lane + k + 4), range(8)) for k in (0, 8))
            rows.append(_shuffle(builder, low, high, range(LANES)))
        columns = []
        for k in 0, 2:
            upper, lower = (in_each_four(rows[j], rows[j + 1], (k, LANES + k, k + 1, LANES + k + 1)) for j in (0, 2))
            columns += [in_each_four(upper, lower, (j, j + 1, LANES + j, LANES + j + 1)) for j in (0, 2)]
        return context.make_tuple(builder, result, columns)

    return result(array, index), emit


@intrinsic
def spread_in_fours(_typing: Any, lanes: Any) -> Any:
    """For k from 0 to 3, lanes in which each group of four has its own k-th throughout."""
    result = types.UniTuple(lanes, 4)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        spread = [
            _shuffle(builder, values[0], values[0], (lane // 4 * 4 + k for lane in range(LANES))) for k in range(4)
        ]
        return context.make_tuple(builder, result, spread)

    return result(lanes), emit


@intrinsic
def true_lanes(_typing: Any, mask: Any) -> Any:
    """An integer with a bit set for each lane that is true."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit


@overload(any_lane, strict=False)
def _any_of_lanes(mask: Any) -> Any:
    return (lambda mask: true_lanes(mask) != 0) if mask == MASK else None


def aligned(size: int, dtype: Any, *, zeroed: bool = True) -> np.ndarray:
    """A flat array that starts on a cache line, so that no load of 16 lanes straddles two."""
    spare = (np.zeros if zeroed else np.empty)(size + LANES, dtype)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]
