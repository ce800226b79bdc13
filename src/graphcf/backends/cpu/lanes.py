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
SHORT_LANES = min(2 * LANES, WIDE)
MULTIPLIES_BYTES = "+avx2" in _FEATURES

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SHORTS = ir.VectorType(_I16, SHORT_LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_HALVES = ir.VectorType(_I32, WIDE // 2)
_TINY = 0x0D000000  # the bits of 2⁻¹⁰¹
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


class ShortsType(types.Type):
    """SHORT_LANES integers of 16 bits, whose sums wrap around. `load` and `store` mask none.

    As a factor, each is a pair of signed bytes. An int32 that holds a pair of unsigned bytes twice
    multiplies them, and gives each pair's inner product. That needs MULTIPLIES_BYTES.
    """


@register_model(ShortsType)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _SHORTS)


Shorts = ShortsType("Shorts")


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
        return lambda left, right: Shorts if right == Shorts else _lanes_among(left, right)

    generate = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(operation, *operands)(generate)


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), "f" + _name)
    _define_operator(getattr(operator, "i" + _name), "f" + _name)
_define_operator(operator.truediv, "fdiv")


@lower_builtin(operator.add, ShortsType, ShortsType)
@lower_builtin(operator.iadd, ShortsType, ShortsType)
def _add_shorts(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.add(*args)


@lower_builtin(operator.mul, types.int32, ShortsType)
def _multiply_bytes(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    is_wide = "+avx512bw" in _FEATURES
    name = "llvm.x86.avx512.pmaddubs.w.512" if is_wide else "llvm.x86.avx2.pmadd.ub.sw"
    count = 32 if is_wide else 16
    as_bytes, result = ir.VectorType(ir.IntType(8), 2 * count), ir.VectorType(_I16, count)
    left, parts = builder.bitcast(_splat(builder, args[0], count // 2), as_bytes), []
    for first in range(0, SHORT_LANES, count):
        right = builder.bitcast(_picked(builder, args[1], args[1], first, count), as_bytes)
        parts.append(_call(builder, name, result, left, right))
    while len(parts) > 1:
        parts = [_joined(builder, *parts[at : at + 2]) for at in range(0, len(parts), 2)]
    return parts[0]


def _picked(builder: Any, left: Any, right: Any, first: int, count: int) -> Any:
    places = ir.Constant(ir.VectorType(_I32, count), list(range(first, first + count)))
    return builder.shuffle_vector(left, right, places)


def _joined(builder: Any, left: Any, right: Any) -> Any:
    return _picked(builder, left, right, 0, 2 * left.type.count)


def _locate(
    context: Any, builder: Any, signature: Any, args: Any, kind: Any = _FLOATS
) -> tuple[Any, Any]:
    """The address of a `kind` at table[row, column], and how many entries are left in that row."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    width = builder.extract_value(table.shape, 1)
    if signature.args[0].dtype == types.uint32:
        width, args = _I64(WIDE // 2), (*args[:2], _I64(0))
    address = builder.gep(table.data, [builder.add(builder.mul(args[1], width), args[2])])
    return builder.bitcast(address, kind.as_pointer()), builder.sub(width, args[2])


def _first_lanes(builder: Any, count: Any) -> Any:
    lane = ir.Constant(_INTS, list(range(LANES)))
    return builder.icmp_signed("<", lane, _splat(builder, builder.trunc(count, _I32)))


def _is_table(kind: Any, dtype: Any = types.float32) -> bool:
    return kind.dtype == dtype and kind.ndim == 2 and kind.layout == "C"


def _reader(kind: Any, convert: Callable[..., Any] = lambda _, x: x) -> Callable[..., Any]:
    """Code generation for `convert(builder, the whole vector at table[row, column])`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _locate(context, builder, signature, args, kind)
        return convert(builder, builder.load(address, align=1))

    return generate


def _writer(kind: Any, convert: Callable[..., Any] = lambda _, x: x) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, _ = _locate(context, builder, signature, args, kind)
        builder.store(convert(builder, args[3]), address, align=1)

    return generate


def _as_floats(builder: Any, integers: Any) -> Any:
    return builder.sitofp(integers, _floats(integers.type.count))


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

    if _is_table(table, types.int16):
        return Shorts(table, types.int64, types.int64), _reader(_SHORTS)
    return (Lanes(table, types.int64, types.int64), generate) if _is_table(table) else None


@intrinsic
def load_shorts_as_floats(_: Any, table: Any, row: Any, column: Any) -> Any:
    """LANES entries of a table of int16, which must lie inside the row."""
    generate = _reader(ir.VectorType(_I16, LANES), _as_floats)
    signature = Lanes(table, types.int64, types.int64)
    return (signature, generate) if _is_table(table, types.int16) else None


@intrinsic
def load_wide(_: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + WIDE] as floats, which must lie inside the row.

    A table of uint32 is a strip: a row is just WIDE numbers in bfloat16, whatever the `column`.
    """
    signature = LanesType(WIDE)(table, types.int64, types.int64)
    if _is_table(table, types.uint32):
        return signature, _reader(_HALVES, _from_halves)
    if _is_table(table, types.int8):
        return signature, _reader(ir.VectorType(ir.IntType(8), WIDE), _as_floats)
    return (signature, _reader(_floats(WIDE))) if _is_table(table) else None


@intrinsic
def store_wide(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of `load_wide`, for floats and strips."""
    signature = types.none(table, types.int64, types.int64, LanesType(WIDE))
    if _is_table(table, types.uint32):
        return signature, _writer(_HALVES, _to_halves)
    return (signature, _writer(_floats(WIDE))) if _is_table(table) and table.mutable else None


def _to_halves(builder: Any, floats: Any) -> Any:
    """Two bfloat16 in each word. The high one is rounded with the low one in place below it."""

    def constant(value: int) -> Any:
        return _splat(builder, _I32(value), WIDE // 2)

    bits = builder.bitcast(floats, ir.VectorType(_I32, WIDE))
    high, low = (_picked(builder, bits, bits, first, WIDE // 2) for first in (0, WIDE // 2))
    low = builder.lshr(builder.add(low, constant(0x8000)), constant(16))
    # A tiny number would borrow from its sign, and with the low half be subnormal, which is slow.
    is_tiny = builder.icmp_unsigned("<", builder.shl(high, constant(1)), constant(_TINY << 1))
    high = builder.sub(builder.select(is_tiny, constant(_TINY), high), low)
    high = builder.and_(builder.add(high, constant(0x8000)), constant(-0x10000))
    return builder.or_(high, low)


def _from_halves(builder: Any, words: Any) -> Any:
    """It takes one shift for two vectors, and so no special instruction."""
    low = builder.shl(words, _splat(builder, _I32(16), WIDE // 2))
    return builder.bitcast(_joined(builder, words, low), _floats(WIDE))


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

    if _is_table(table, types.int16):
        return types.none(table, types.int64, types.int64, Shorts), _writer(_SHORTS)
    if not (_is_table(table) and table.mutable):
        return None
    return types.none(table, types.int64, types.int64, Lanes), generate


@intrinsic
def no_sums(_: Any, table: Any) -> Any:
    """Zeros of the kind that `load` gives for this table, and how many they are."""
    kind, count = (Shorts, SHORT_LANES) if table.dtype == types.int16 else (Lanes, LANES)

    def generate(context: Any, builder: Any, signature: Any, _args: Any) -> Any:
        values = ir.Constant(context.get_value_type(kind), None), _I64(count)
        return context.make_tuple(builder, signature.return_type, values)

    return types.containers.Tuple([kind, types.int64])(table), generate


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Ask for the row's next WIDE numbers, without waiting for them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        floats, left = _locate(context, builder, signature, args, ir.FloatType())
        for offset in range(0, WIDE // 2 if table.dtype == types.uint32 else WIDE, _CACHE_LINE):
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
        flags = builder.fcmp_ordered("<", x, y)
        return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)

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
