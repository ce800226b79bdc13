"""`Lanes`: a short float32 vector that Numba keeps in registers.

Kernels use it like a number: + - * / work lane by lane, and scalars are broadcast. LLVM maps it
onto whatever the processor has. `load` and `store` mask the lanes past the end of a row, which is
what makes every width work.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The dense product holds six of these, and must fit the register file.
LANES = 64 if "+avx512f" in _FEATURES else 16
WIDE = 64
"""Lanes for a kernel that holds one sum, which fits the registers of any processor."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_BITS = ir.IntType(LANES)
_CACHE_LINE = 16  # floats
COLUMN_GROUP = _CACHE_LINE
"""Threads that share a table by columns take whole cache lines."""


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes{count}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _floats(numba_type.count))


Lanes = LanesType(LANES)


def _floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _splat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, count), None))


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any, count: int = LANES) -> Any:
    if isinstance(kind, LanesType):
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32), count)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **flags)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with scalar arguments broadcast."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typed = zip(signature.args, args, strict=True)
        count = (_lanes_among(*signature.args, signature.return_type) or Lanes).count
        return emit(builder, *(_as_lanes(context, builder, *each, count) for each in typed))

    return generate


def _define_operator(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _(_context: Any) -> Any:
        return lambda left, right: _lanes_among(left, right)

    generate = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(operation, *operands)(generate)


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), "f" + _name)
    _define_operator(getattr(operator, "i" + _name), "f" + _name)
_define_operator(operator.truediv, "fdiv")


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of table[row, column], and how many floats are left in that row."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    width = builder.extract_value(table.shape, 1)
    address = builder.gep(table.data, [builder.add(builder.mul(args[1], width), args[2])])
    return builder.bitcast(address, _FLOATS.as_pointer()), builder.sub(width, args[2])


def _first_lanes(builder: Any, count: Any) -> Any:
    lane = ir.Constant(_INTS, list(range(LANES)))
    return builder.icmp_signed("<", lane, _splat(builder, builder.trunc(count, _I32)))


def _is_table(kind: Any) -> bool:
    return kind.dtype == types.float32 and kind.ndim == 2 and kind.layout == "C"


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + LANES], with zeros past the end of the row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, left = _locate(context, builder, signature, args)
        result = cgutils.alloca_once(builder, _FLOATS)
        # Masked access is slow without AVX-512, so whole vectors avoid it.
        with builder.if_else(builder.icmp_signed(">=", left, _I64(LANES))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                operands = address, _I32(4), _first_lanes(builder, left), ir.Constant(_FLOATS, None)
                name = f"llvm.masked.load.v{LANES}f32.p0"
                builder.store(_call(builder, name, _FLOATS, *operands), result)
        return builder.load(result)

    return (Lanes(table, types.int64, types.int64), generate) if _is_table(table) else None


@intrinsic
def load_wide(_: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + WIDE], which must lie inside the row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args)
        address = builder.bitcast(address, _floats(WIDE).as_pointer())
        return builder.load(address, align=4)

    signature = LanesType(WIDE)(table, types.int64, types.int64)
    return (signature, generate) if _is_table(table) else None


@intrinsic
def load_bytes_wide(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`load_wide` from a C-contiguous table of int8, as floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args)
        kind = ir.VectorType(ir.IntType(8), WIDE)
        codes = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
        return builder.sitofp(codes, _floats(WIDE))

    signature = LanesType(WIDE)(table, types.int64, types.int64)
    return (signature, generate) if (table.dtype, table.layout) == (types.int8, "C") else None


@intrinsic
def store_wide(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of `load_wide`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, _ = _locate(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, _floats(WIDE).as_pointer()), align=4)

    if not (_is_table(table) and table.mutable):
        return None
    return types.none(table, types.int64, types.int64, LanesType(WIDE)), generate


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    """Write the lanes that fall inside the row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, left = _locate(context, builder, signature, args)
        with builder.if_else(builder.icmp_signed(">=", left, _I64(LANES))) as (whole, part):
            with whole:
                builder.store(args[3], address, align=4)
            with part:
                operands = args[3], address, _I32(4), _first_lanes(builder, left)
                _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *operands)

    if not (_is_table(table) and table.mutable):
        return None
    return types.none(table, types.int64, types.int64, Lanes), generate


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Ask for the row's next WIDE floats, without waiting for them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, left = _locate(context, builder, signature, args)
        floats = builder.bitcast(address, ir.FloatType().as_pointer())
        for offset in range(0, WIDE, _CACHE_LINE):
            inside = builder.icmp_signed(">", left, _I64(offset))
            line = builder.gep(floats, [builder.select(inside, _I64(offset), _I64(0))])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(0), _I32(3), _I32(1))

    return types.none(table, types.int64, types.int64), generate


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    return Lanes(value), _lanewise(lambda _, x: x)


@intrinsic
def broadcast_wide(_: Any, value: Any) -> Any:
    return LanesType(WIDE)(value), _lanewise(lambda _, x: x)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return Lanes(Lanes), _lanewise(lambda b, x: _call(b, f"llvm.sqrt.v{LANES}f32", _FLOATS, x))


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return Lanes(Lanes), _lanewise(lambda b, x: _call(b, f"llvm.fabs.v{LANES}f32", _FLOATS, x))


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        name, start = f"llvm.vector.reduce.fadd.v{value.count}f32", ir.FloatType()(-0.0)
        return _call(builder, name, ir.FloatType(), start, vector, fastmath=["reassoc"])

    return types.float32(value), _lanewise(emit)


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` where left < right, else `otherwise`, which a NaN also selects."""
    generate = _lanewise(lambda b, x, y, yes, no: b.select(b.fcmp_ordered("<", x, y), yes, no))
    return Lanes(left, right, then, otherwise), generate


@intrinsic
def bits_less(_: Any, left: Any, right: Any) -> Any:
    """One bit a lane, set where left < right."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", x, y), _BITS), _I64)

    return types.int64(left, right), _lanewise(emit)


@intrinsic
def where_bits(_: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes whose bit is set, else `otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        yes, no = (_as_lanes(context, builder, signature.args[at], args[at]) for at in (1, 2))
        return builder.select(builder.bitcast(builder.trunc(args[0], _BITS), _FLAGS), yes, no)

    return Lanes(types.int64, then, otherwise), generate


@intrinsic
def add_to_exponent(_: Any, value: Any, rounded: Any) -> Any:
    """value · 2ⁿ, where the integer n sits in the low bits of `rounded`."""

    def emit(builder: Any, x: Any, n: Any) -> Any:
        exponent = builder.shl(builder.bitcast(n, _INTS), _splat(builder, _I32(23)))
        return builder.bitcast(builder.add(builder.bitcast(x, _INTS), exponent), _FLOATS)

    return Lanes(Lanes, Lanes), _lanewise(emit)


@intrinsic
def random_lanes(_: Any, seed: Any, counter: Any) -> Any:
    """Draws `counter` onwards of a stream, in [0, 1): MurmurHash3's finaliser on a counter."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def constant(value: int) -> Any:
            return _splat(builder, _I32(value))

        seeds, first = (_splat(builder, builder.trunc(arg, _I32)) for arg in args)
        counters = builder.add(first, ir.Constant(_INTS, list(range(LANES))))
        bits = builder.add(seeds, builder.mul(counters, constant(0x9E3779B9)))
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
            bits = builder.xor(bits, builder.lshr(bits, constant(shift)))
            bits = builder.mul(bits, constant(factor))
        top = builder.sitofp(builder.lshr(bits, constant(8)), _FLOATS)
        return builder.fmul(top, _splat(builder, ir.FloatType()(2.0**-24)))

    return Lanes(types.uint64, types.int64), generate
