"""Draws a program a line at a time, keeping the lines that PyTorch accepts for every set of sizes."""

import itertools
import math
import random
import re
import warnings

import fuzz_forms
import torch
from fuzz_cases import INPUT, VARIABLE, Case, Rows, made, our_input, run_in_torch, vocabulary

import lissom as ls

KINDS = {"EXACT": 8, "SMOOTH": 8, "KINKED": 2, "JUMPING": 3, "WRITES": 4, "JUMPING_WRITES": 0.3}
FORMS = {kind: getattr(fuzz_forms, kind).strip().splitlines() for kind in KINDS}
LARGEST = 200.0  # beyond this, rounding errors are no longer small beside 1
MOST_ELEMENTS = 500_000
QUADRATIC = re.compile(r"@ \{y|attention|einsum|unsqueeze.* - ")
REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, AttributeError)


def _parts(value):
    return value if isinstance(value, Rows) else [value]


class _Blanks(dict):
    """Fills in a form. A blank that stands twice is filled the same way."""

    def __init__(self, drawing, x):
        super().__init__(x=x)
        self.drawing, self.rng, self.inputs = drawing, drawing.rng, []
        self.rank = drawing.sample(x).ndim
        self.dims = list(range(drawing.is_batch(x), self.rank))

    def __missing__(self, blank):
        return self.setdefault(blank, self.fill(blank))

    def fill(self, blank):
        rng, drawing = self.rng, self.drawing
        if blank in ("y", "z"):
            return drawing.partner(self["x"])
        if blank in ("d", "e"):
            return rng.choice([dim for dim in self.dims if dim != self.get("d")])
        if blank == "order":
            return (*range(self.rank - len(self.dims)), *rng.sample(self.dims, len(self.dims)))
        if blank == "s":
            return rng.choice(["1:", ":-1", "::2", "1::3", ":2", "-3:", "2:5", "1:-1:2"])
        if blank == "key":
            return ":, " * rng.choice(self.dims) + str(self.fill(rng.choice("ssi")))
        if blank in ("n", "i", "c"):
            return rng.choice(
                {"n": [1, 2, 3], "i": [0, 0, 1, -1, -2], "c": [0, 1, 2, -1, 0.5, -0.25, 1.5]}[blank]
            )
        if blank == "ids":
            return self.new_input("integers", rng.choice(["a + 1", 1, 5]))
        if blank == "table":
            return self.new_input("dense", 7, rng.choice([1, 5, 16]))
        width = drawing.width(self["x"])
        heights = {"row": (), "other": (width,), "matrix": (rng.choice([1, 3, 16, 24, 70]),)}
        return self.new_input("dense", *heights[blank], width)

    def new_input(self, kind, *shape):
        self.inputs.append(self.drawing.input_line(kind, *shape))
        return made(self.inputs[-1])


class Drawing:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        least = rng.choice([0, 1, 1])  # many ops refuse an empty dimension
        width = rng.choice([1, 2, 4, 6, 3, 18, 32, 64, 67])
        long = rng.choice([130] * 7 + [1100, 5000]) if width < 32 else 130  # kernels split long lines
        self.sizes = tuple(
            (
                rng.choice([least, 1, 2, 5, 33]),
                rng.choice([1, 2, 3, 8, 19, long - 29]),
                width if rng.random() < 0.85 else rng.choice([4, 10, 33]),
                tuple(rng.choice([least, 1, 2, 3, 7, 17, long]) for _ in range(count)),
            )
            for count in rng.sample([1, 2, 3, 5], 3)
        )
        self.gradients = rng.random() < 0.4
        self.count = 0
        self.lines, self.refused = [], []
        self.rough = set()  # variables whose last bits may differ between libraries
        self.replay()

    def replay(self):
        self.theirs = [vocabulary(torch) for _ in self.sizes]
        self.mine = [vocabulary(ls, reads=False) for _ in self.sizes]
        for line in self.lines:
            self.run_theirs(line), self.run_mine(line)

    def run_theirs(self, line):
        for names, sizes in zip(self.theirs, self.sizes, strict=True):
            run_in_torch(line, names, sizes)
            for part in _parts(names[made(line) or VARIABLE.search(line)[0]]):
                if part.numel() > MOST_ELEMENTS or not (part.double().abs() < LARGEST).all():
                    raise ValueError("too large")

    def run_mine(self, line):
        """Lissom only records here, to tell which ragged operands it takes."""
        for names, sizes in zip(self.mine, self.sizes, strict=True):
            if INPUT.match(line):
                names[made(line)] = our_input(line, sizes)
            else:
                exec(line, names)

    def name(self):
        self.count += 1
        return f"v{self.count - 1}"

    def input_line(self, kind, *shape):
        wanted = kind != "integers" and self.gradients and self.rng.random() < 0.7
        return f"{self.name()} = {kind}({', '.join([*map(str, shape), *['grad=True'] * wanted])})"

    @property
    def variables(self):
        return [name for name in map(made, self.lines) if name]

    def sample(self, name):
        return _parts(self.theirs[0][name])[0]

    def is_batch(self, name):
        return isinstance(self.theirs[0][name], Rows)

    def shapes(self, name):
        return [part.shape for names in self.theirs for part in _parts(names[name])]

    def width(self, name):
        """The last size, as an input can spell it."""
        widths = [_parts(names[name])[0].shape[-1] for names in self.theirs]
        columns = dict(zip("abc", map(list, zip(*self.sizes, strict=True)), strict=False))
        return next((letter for letter, column in columns.items() if column == widths), widths[0] or 1)

    def partner(self, x):
        rank, batch = self.sample(x).ndim, self.is_batch(x)
        fitting = [
            name
            for name in self.variables
            if (self.sample(name).ndim == rank and batch if self.is_batch(name) else True)
            and (self.is_batch(name) or not batch or self.sample(name).ndim < rank)
        ]
        alike = [name for name in fitting if self.shapes(name) == self.shapes(x)]
        return self.rng.choice(alike if self.rng.random() < 0.6 else fitting)

    def aliases(self, name):
        def memory(name):
            return {part.untyped_storage()._cdata for names in self.theirs for part in _parts(names[name])}

        return {other for other in self.variables if memory(other) & memory(name)}

    def add(self, *lines):
        """Whether the lines are valid, and so were added."""
        try:
            for line in lines:
                self.run_theirs(line)
        except REFUSALS:
            if not made(lines[-1]):  # it may have written something
                self.replay()
            return False
        try:
            for line in lines:
                self.run_mine(line)
        except Exception as error:
            # A row of length 1 broadcasts in PyTorch, for example. `check` reports any other refusal.
            about_rows = any(map(self.is_batch, VARIABLE.findall(lines[-1])))
            if isinstance(error, REFUSALS) and about_rows and not re.search(r"(grad|descend)\(", lines[-1]):
                self.refused.append(f"{lines[-1]}: {error}")
                self.replay()
                return False
            self.lines += lines
            raise _Broken from None
        self.lines += lines
        return True

    def recent(self, names):
        return names[-min(int(self.rng.expovariate(0.6)) + 1, len(names))]

    def draw_line(self):
        rng = self.rng
        x = self.recent([name for name in self.variables if name not in self.extras])
        (kind,) = rng.choices(list(KINDS), list(KINDS.values()))
        form = rng.choice([form for form in FORMS[kind] if form[0] != "@!"[self.is_batch(x)]]).lstrip("@!")
        blanks, writes = _Blanks(self, x), "WRITES" in kind
        try:
            line = form.format_map(blanks)
        except IndexError:  # too few dimensions
            return False
        operands = set(VARIABLE.findall(line)) & set(self.variables)
        # PyTorch must not even try a result that would fill the memory.
        shapes = [shape[::-1] for name in operands for shape in self.shapes(name)]
        bounds = [max(column) for column in itertools.zip_longest(*shapes, fillvalue=1)]
        if (
            math.prod(bounds) * (max(bounds, default=1) if QUADRATIC.search(form) else 1)
            > 100 * MOST_ELEMENTS
        ):
            return False
        # PyTorch's attention takes mismatched operands, and some layers an empty tensor of integers.
        if "attention" in form and len({str([s[:-1] for s in self.shapes(name)]) for name in operands}) > 1:
            return False
        are_floats = all(self.sample(name).is_floating_point() for name in operands)
        if ("softmax" in form or "group_norm" in form) and not are_floats:
            return False
        rough = operands & self.rough
        if "JUMPING" in kind and x in rough:
            return False
        if kind == "KINKED" and rough and any(self.sample(name).requires_grad for name in operands):
            return False
        if writes and any(0 in part.stride() for names in self.theirs for part in _parts(names[x])):
            return False
        result = x if writes else self.name()
        if not self.add(*blanks.inputs, line if writes else f"{result} = {line}"):
            return False
        self.extras.update(map(made, blanks.inputs))
        if rough or kind == "SMOOTH":
            self.rough |= self.aliases(result)
        return True

    def draw_gradient(self):
        rng = self.rng
        tracked = [name for name in self.variables if self.sample(name).requires_grad]
        leaves = [made(line) for line in self.lines if INPUT.match(line) and "grad" in line]
        if not (leaves and (results := [name for name in tracked if name not in leaves])):
            return False
        y, result = self.recent(results), self.name()
        # The gradient through a tensor that was wholly overwritten is zeros, which have no history here.
        if not self.mine[0][y].requires_grad and any(x.endswith(", True)") for x in self.lines):
            return False
        if rng.random() < 0.3:
            changed = rng.sample(leaves, min(len(leaves), rng.randint(1, 2)))
            line = f"descend({y}, {', '.join(changed)})"
        else:
            changed, line = [result], f"{result} = grad({y}, {rng.choice(leaves)}, {rng.random() < 0.3})"
        if not self.add(line):
            return False
        self.rough.update(*map(self.aliases, changed))
        return True

    def draw(self):
        rng, self.extras = self.rng, set()
        if rng.random() < 0.5:
            features = rng.choice([("c",), ("c",), ("c",), (), (2, "c")])
            starts = [("per_row", 1, *features), ("ragged", *features), ("ragged", *features)]
        else:
            shape = rng.choice(["abc", "abc", "bc", "bc", "ab", "b", "a2bc"])
            starts = [
                ("dense", *shape[-1:]),
                (rng.choice(["dense", "dense", "integers"]), *shape),
                ("dense", *shape),
            ]
        for start in starts[rng.randrange(3) :]:
            self.add(self.input_line(*start))
        if not self.lines:  # they were too large
            self.add(self.input_line("dense", "b", "c"))
        wanted = rng.choice([3, 5, 8, 12])
        try:
            for _ in range(wanted * 8):
                chance = rng.random()
                if chance < 0.03:
                    self.add(f"read({self.recent(self.variables)})")
                elif wanted:
                    late = self.gradients and (chance < 0.12 or (wanted <= 2 and chance < 0.7))
                    wanted -= self.draw_gradient() if late else self.draw_line()
                else:
                    break
        except _Broken:
            pass
        results = [made(line) for line in self.lines if made(line) and not INPUT.match(line)]
        used = {name for line in self.lines if made(line) for name in VARIABLE.findall(line)[1:]}
        outputs = [name for name in results if name not in used or rng.random() < 0.15]
        return Case("\n".join([*self.lines, f"return {', '.join(outputs)}".rstrip()]), self.sizes)


class _Broken(Exception):
    """Lissom cannot record the last line, so the program ends there."""


def draw(seed):
    """A case, and the lines about ragged tensors that Lissom refused on the way."""
    with ls.backend("reference"), warnings.catch_warnings(action="ignore"):
        drawing = Drawing(seed)
        return drawing.draw(), drawing.refused
