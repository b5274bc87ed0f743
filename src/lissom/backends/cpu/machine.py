"""The processor that code is generated for."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from lissom.compiler.ir import Target


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @functools.cached_property
    def lanes(self) -> int:
        """How many float32 values a vector register holds."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @functools.cached_property
    def registers(self) -> int:
        return 32 if self.has("avx512f") or not self.triple.startswith("x86") else 16

    @property
    def dot_vectors(self) -> int:
        """How many registers wide a dot's block of accumulators is."""
        return self.registers // 8

    @property
    def byte_dots(self) -> str | None:
        """How it multiplies bytes, as `Target.bytes` puts it."""
        if self.has("dotprod"):
            return "signed"
        if not self.has({4: "ssse3", 8: "avx2", 16: "avx512bw"}[self.lanes]):
            return None
        return "offset" if self.has({16: "avx512vnni"}.get(self.lanes, "avxvnni")) else "short"

    @property
    def target(self) -> Target:
        panel = self.lanes * self.dot_vectors
        return Target(
            task=4096,
            splits=128,
            rows=96,
            columns=max(64, panel),
            panel=panel,
            depth=384,
            packs=True,
            queries=max(16, 2 * self.lanes),
            keys=96,
            lanes=self.lanes,
            pairs=self.has({4: "sse2", 8: "avx2", 16: "avx512bw"}[self.lanes]),
            bytes=self.byte_dots,
        )

    def compile(self, source: str) -> bytes:
        """Object code for a module. It is in good SSA form, so LLVM's IR passes would only cost time."""
        module = llvm.parse_assembly(source)
        module.verify()
        if " = alloca " in source:  # all but its variables, which this one pass moves into registers
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            tuning = llvm.create_pipeline_tuning_options()
            passes.run(module, llvm.create_pass_builder(_target_machine(self), tuning))
        return _target_machine(self).emit_object(module)


@functools.cache
def _target_machine(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, machine.features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def host() -> Machine:
    """This processor. `LISSOM_CPU_WITHOUT=avx512f,...` hides features, to try the code of lesser ones."""
    features = llvm.get_host_cpu_features().flatten().split(",")
    hidden = [f"-{name}" for name in os.environ.get("LISSOM_CPU_WITHOUT", "").split(",") if name]
    features = [feature for feature in features if f"-{feature[1:]}" not in hidden] + hidden
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), ",".join(features))
