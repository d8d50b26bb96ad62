"""Vector steps that Numba's loops do not reach by themselves.

They are written in LLVM's generic vector types, which it lowers to whatever the CPU has.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

STRIP = 128
"""Sums that stay in registers while head columns are added: 8 of AVX2's 16."""
CHUNK = 64
"""Sums that one comparison covers: the bits of a word."""

assert sys.byteorder == "little", "lanes are read from bytes and bits in little-endian order"

_I1, _I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


def _operation(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *arguments)`, which gets arrays as pointers and integers as i64."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            arguments = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(signature.args[0], values, strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        def signature_for(_: Any, *kinds: Any) -> Any:
            return returns(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(signature_for)

    return decorate


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(builder: Any, array: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())


def _load(builder: Any, array: Any, at: Any, kind: Any) -> Any:
    return builder.load(_address(builder, array, at, kind), align=1, typ=kind)


def _splat(builder: Any, value: Any, vector: Any) -> Any:
    """A vector filled with the bits of a value."""
    lanes = vector.count * vector.element.width // value.type.width
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return builder.bitcast(builder.shuffle_vector(one, one, ir.VectorType(_I32, lanes)(None)), vector)


def _multiply_high(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.VectorType(_I32, left.type.count)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide([16] * wide.count)), left.type)


def _in_high_bits(builder: Any, levels: Any, is_clean: bool) -> list[Any]:
    """Levels as shares of 65,536 in 16-bit lanes. Bytes make two vectors: the even ones, and the odd ones.

    Unless the lanes must be clean, an odd byte keeps the even one below it. That adds under one level.
    """
    if levels.type.element == _I16:
        return [levels]
    half = ir.VectorType(_I16, STRIP // 2)
    pairs = builder.bitcast(levels, half)
    odd = builder.and_(pairs, half([0xFF00] * half.count)) if is_clean else pairs
    return [builder.shl(pairs, half([8] * half.count)), odd]


def _least(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", left, right), left, right)


def _emit_sums(builder: Any, arguments: tuple[Any, ...], is_capped: bool, rounds_up: bool) -> None:
    sums, at, strip, entries, first, end = arguments
    column = ir.VectorType(strip.type.pointee, STRIP)
    part = ir.VectorType(_I16, STRIP * column.element.width // 16)
    totals = [cgutils.alloca_once_value(builder, part(None)) for _ in range(STRIP // part.count)]
    with cgutils.for_range(builder, end, start=first) as loop:
        entry = builder.gep(entries, [builder.mul(loop.index, _I64(3))])
        start, factor, cap = (_load(builder, entry, _I64(field), _I32) for field in range(3))
        levels = _load(builder, strip, builder.zext(start, _I64), column)
        if is_capped:
            levels = _least(builder, levels, _splat(builder, cap, column))
        for total, lanes in zip(totals, _in_high_bits(builder, levels, rounds_up), strict=True):
            added = _multiply_high(builder, lanes, _splat(builder, factor, part))
            if rounds_up:
                added = builder.add(added, _least(builder, lanes, part([1] * part.count)))
            builder.store(builder.add(builder.load(total), added), total)
    for i, total in enumerate(totals):
        place = _address(builder, sums, builder.add(at, _I64(i * part.count)), part)
        builder.store(builder.load(total), place, align=1)


@_operation(types.void)
def sum_strip(builder: Any, *arguments: Any) -> None:
    """Set a strip of sums to Σ level × factor, each rounded down or up, over the head entries from `first` to `end`.

    The arguments are `sums, at, strip, entries, first, end, is_capped, rounds_up`. An entry is three 32-bit numbers:
    where its column starts in the strip, its factor, and (if capped) the highest level that counts. The last two
    are repeated to fill 32 bits, which a CPU copies to all lanes as it loads them.
    """
    is_capped, rounds_up = (builder.icmp_unsigned("!=", flag, _I64(0)) for flag in arguments[-2:])
    with builder.if_else(is_capped) as by_cap:
        for branch, capped in zip(by_cap, (True, False), strict=True):
            with branch, builder.if_else(rounds_up) as by_rounding:
                for inner, up in zip(by_rounding, (True, False), strict=True):
                    with inner:
                        _emit_sums(builder, arguments[:-2], capped, up)


@_operation(types.uint16)
def add_capped(builder: Any, left: Any, right: Any) -> Any:
    """The sum of two 16-bit numbers, or 65,535 if that is less."""
    return _call(builder, "llvm.uadd.sat.i16", _I16, builder.trunc(left, _I16), builder.trunc(right, _I16))


@_operation(types.int64)
def reaching(builder: Any, sums: Any, at: Any, cut: Any) -> Any:
    """A word whose bit i tells whether sums[at + i] ≥ cut."""
    vector = ir.VectorType(_I16, CHUNK)
    cuts = _splat(builder, builder.trunc(cut, _I16), vector)
    return builder.bitcast(builder.icmp_unsigned(">=", _load(builder, sums, at, vector), cuts), _I64)


@_operation(types.int64)
def reaching_each(builder: Any, sums: Any, cuts: Any, at: Any, slack: Any) -> Any:
    """A word whose bit i tells whether sums[at + i] + slack ≥ cuts[at + i] > 0."""
    vector = ir.VectorType(_I16, CHUNK)
    slacks = _splat(builder, builder.trunc(slack, _I16), vector)
    raised = _call(builder, f"llvm.uadd.sat.v{CHUNK}i16", vector, _load(builder, sums, at, vector), slacks)
    lowered = builder.sub(_load(builder, cuts, at, vector), vector([1] * CHUNK))  # So 0 becomes out of reach.
    return builder.bitcast(builder.icmp_unsigned(">", raised, lowered), _I64)


@_operation(types.int64)
def passing(builder: Any, numbers: Any, labels: Any, times: Any, label: Any, time: Any) -> Any:
    """A word whose bit i tells whether numbers[labels + i] ≠ label and numbers[times + i] < time."""
    vector = ir.VectorType(_I32, CHUNK)
    differs, is_earlier = (
        builder.icmp_signed(
            test, _load(builder, numbers, at, vector), _splat(builder, builder.trunc(own, _I32), vector)
        )
        for test, at, own in (("!=", labels, label), ("<", times, time))
    )
    return builder.bitcast(builder.and_(differs, is_earlier), _I64)


@_operation(types.int64)
def bit_count(builder: Any, word: Any) -> Any:
    """How many bits are set."""
    return builder.ctpop(word)


@_operation(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The place of the lowest set bit."""
    return builder.cttz(word, _I1(0))


@_operation(types.int64)
def sum_selected(builder: Any, table: Any, word: Any) -> Any:
    """The sum of table[i] over the set bits i of a word. The table's 64 bytes must sum to under 256."""
    vector = ir.VectorType(_I8, 64)
    selected = builder.bitcast(word, ir.VectorType(_I1, 64))
    chosen = builder.select(selected, _load(builder, table, _I64(0), vector), vector(None))
    return builder.zext(_call(builder, "llvm.vector.reduce.add.v64i8", _I8, chosen), _I64)


@_operation(types.void)
def prefetch(builder: Any, array: Any, at: Any) -> None:
    """Start to fetch array[at] into the cache. It need not exist."""
    place = _address(builder, array, at, _I8)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _I32(0), _I32(3), _I32(1))
