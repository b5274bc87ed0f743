"""Loads and stores as LLVM instructions. A lane that is masked off never touches its address."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

from lissom.backends.cpu.arithmetic import Arithmetic, constant, lane_numbers, suffix
from lissom.backends.cpu.builder import Integer, Value, scalar_type, vector_of
from lissom.shapes.dtypes import bool_, dtype, int64, uint8

ZEROS = "@zeros = private constant [512 x i8] zeroinitializer, align 64"  # where masked loads are sent


class Place(NamedTuple):
    """The addresses of some lanes: `pointer`, plus either `step` elements a lane or a vector of offsets."""

    pointer: str
    dtype: dtype
    lanes: int
    step: Integer | Value


def _in_memory(dtype: dtype) -> dtype:
    return uint8 if dtype is bool_ else dtype


def is_near(step: object, dtype: dtype, lanes: int) -> TypeGuard[int]:
    """Whether elements this far apart are best picked from a masked load of their run, which needs AVX."""
    return type(step) is int and 2 <= step <= 4 and dtype.itemsize >= 4 and lanes >= 8


class Memory(Arithmetic):
    def offset(self, pointer: str, dtype: dtype, count: Integer) -> str:
        return (
            pointer
            if count == 0
            else self.op(f"getelementptr {scalar_type(_in_memory(dtype))}, ptr {pointer}, i64 {count}")
        )

    def _pointers(self, place: Place) -> str:
        offsets = place.step
        if not isinstance(offsets, Value):
            offsets = self.apply("mul", lane_numbers(int64, place.lanes), Value(str(offsets), int64))
        return self.op(
            f"getelementptr {scalar_type(_in_memory(place.dtype))}, ptr {place.pointer}, {offsets}"
        )

    def load(self, place: Place, mask: Value | None, shared: bool = True, aligned: bool = True) -> Value:
        """Zero where `mask` is false."""
        stored, lanes = _in_memory(place.dtype), place.lanes
        align = f"align {stored.itemsize if aligned else 1}"
        uniform = mask is None or mask.lanes == 1
        if place.step == 0 and uniform:
            lanes = 1
        result = Value("poison", stored, lanes)
        if uniform and (lanes == 1 or place.step == 1):
            pointer = self.op(f"select {mask}, ptr {place.pointer}, ptr @zeros") if mask else place.pointer
            name = self.op(f"load {result.type}, ptr {pointer}, {align}", shared)
        elif place.step == 1:
            function = f"llvm.masked.load.{suffix(stored, lanes)}.p0"
            name = self.call(
                result.type, function, f"ptr {align} {place.pointer}", mask, f"{result.type} zeroinitializer"
            )
        elif is_near(place.step, stored, lanes):
            wanted = self.widen(mask or constant(1, bool_), lanes)
            order = [lanes if at % place.step else at // place.step for at in range(lanes * place.step)]
            spread = self.shuffle(wanted, constant(0, bool_, lanes), order)
            run = self.load(Place(place.pointer, stored, len(order), 1), spread)
            name = self.shuffle(run, run, range(0, len(order), place.step)).name
        elif mask is None and not isinstance(place.step, Value):
            name = "poison"
            for lane in range(lanes):
                pointer = self.offset(place.pointer, stored, self.mul(place.step, lane))
                one = self.op(f"load {scalar_type(stored)}, ptr {pointer}, {align}", shared)
                name = self.op(f"insertelement {result.type} {name}, {scalar_type(stored)} {one}, i64 {lane}")
        else:
            pointers, kind = self._pointers(place), vector_of("ptr", lanes)
            if mask:  # redirecting lanes needs no branches where the processor has no fast gather
                pointers = self.op(
                    f"select {self.widen(mask, lanes)}, {kind} {pointers}, {kind} splat (ptr @zeros)"
                )
            function = f"llvm.masked.gather.{suffix(stored, lanes)}.v{lanes}p0"
            every = f"<{lanes} x i1> splat (i1 true)"
            name = self.call(result.type, function, f"{kind} {align} {pointers}", every, result)
        return self.cast(result._replace(name=name), place.dtype)

    def store(self, place: Place, value: Value, mask: Value | None) -> None:
        stored, lanes = _in_memory(place.dtype), place.lanes
        align = f"align {stored.itemsize}"
        value = self.cast(self.widen(value, lanes), stored)
        if mask and mask.lanes == 1:
            self.when(mask.name, lambda: self.store(place._replace(dtype=stored), value, None) or [])  # type: ignore[func-returns-value]
        elif mask is None and (lanes == 1 or place.step == 1):
            self.do(f"store {value}, ptr {place.pointer}, {align}")
        elif place.step == 1:
            self.call(
                "void",
                f"llvm.masked.store.{suffix(stored, lanes)}.p0",
                value,
                f"ptr {align} {place.pointer}",
                mask,
            )
        elif mask is None and not isinstance(place.step, Value):
            for lane in range(lanes):
                one = self.op(f"extractelement {value}, i64 {lane}")
                pointer = self.offset(place.pointer, stored, self.mul(place.step, lane))
                self.do(f"store {scalar_type(stored)} {one}, ptr {pointer}, {align}")
        else:
            pointers = f"{vector_of('ptr', lanes)} {align} {self._pointers(place)}"
            function = f"llvm.masked.scatter.{suffix(stored, lanes)}.v{lanes}p0"
            self.call("void", function, value, pointers, mask or f"<{lanes} x i1> splat (i1 true)")

    def prefetch(self, pointer: str, distance: Integer) -> None:
        """Starts to bring what lies `distance` bytes on into the second-level cache. It never faults."""
        self.call(
            "void",
            "llvm.prefetch.p0",
            f"ptr {self.offset(pointer, uint8, distance)}",
            "i32 0",
            "i32 2",
            "i32 1",
        )
