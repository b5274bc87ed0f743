"""Runs random programs against PyTorch, and shrinks each one that fails to a case for test_fuzzing.py.

python tests/fuzz.py --start 1000 --count 100000
"""

import argparse
import faulthandler
import itertools
import re
import resource
import sys
import time
import traceback
from collections import Counter

import torch
from fuzz_cases import INPUT, MODES, VARIABLE, Case, check, expectations, made
from fuzz_drawing import draw

MOST_BYTES = 6 << 30


def failure(case, mode, expected=None):
    """What goes wrong in this mode, if the program is valid."""
    try:
        expected = expected or expectations(case)
    except Exception:
        return None
    try:
        check(case, mode, expected)
    except Exception as error:
        return error
    return None


def _without(lines, number):
    """The lines but for one, and those that need it."""
    gone, kept = {made(lines[number])}, lines[:number]
    for line in lines[number + 1 : -1]:
        if gone.isdisjoint(VARIABLE.findall(line)):
            kept.append(line)
        else:
            gone.add(made(line))
    return kept, [name for name in VARIABLE.findall(lines[-1]) if name not in gone]


def _smaller(case):
    lines, outputs = case.lines, VARIABLE.findall(case.lines[-1])

    def rewritten(body, results):
        return Case("\n".join([*body, f"return {', '.join(dict.fromkeys(results))}".rstrip()]), case.sizes)

    for number in range(len(case.sizes) if len(case.sizes) > 1 else 0):
        yield Case(case.text, case.sizes[:number] + case.sizes[number + 1 :])
    for number in reversed(range(len(lines) - 1)):
        body, results = _without(lines, number)
        yield rewritten(body, results)
        name, *operands = VARIABLE.findall(lines[number])
        if made(lines[number]) and operands:
            yield rewritten(body, [*results, *operands])
            rest = [re.sub(rf"\b{name}\b", operands[0], line) for line in lines[number + 1 :]]
            yield rewritten(lines[:number] + rest[:-1], VARIABLE.findall(rest[-1]))
        if INPUT.match(lines[number]) and "grad" in lines[number]:
            plain = re.sub(r"(, )?grad=True", "", lines[number])
            yield rewritten([*lines[:number], plain, *lines[number + 1 : -1]], outputs)
    for name in outputs:
        yield rewritten(lines[:-1], [other for other in outputs if other != name])
    for number, (*dims, lengths) in enumerate(case.sizes):
        options = [(*(min(size, 3) for size in dims), lengths), (*dims, tuple(min(n, 3) for n in lengths))]
        for sizes in (*options, (*dims, lengths[:2])):
            if sizes != case.sizes[number]:
                yield Case(case.text, (*case.sizes[:number], sizes, *case.sizes[number + 1 :]))


def shrink(case, fails):
    """A case that `fails` too, and that none of the simple steps can make smaller."""
    while smaller := next(filter(fails, _smaller(case)), None):
        case = smaller
    return case


def _kind(error):
    return type(error), re.sub(r"[\d\W]", "", str(error))[:8]


def report(case, mode, error):
    """A failure, shrunk, as text."""
    small = shrink(case, lambda smaller: _kind(failure(smaller, mode)) == _kind(error))
    error = failure(small, mode) or error
    where = "" if "is wrong" in str(error) else "".join(traceback.format_tb(error.__traceback__)[-3:])
    return f"{small}\n{where}{mode}: {type(error).__name__}: {' '.join(str(error).split())[:400]}"


def first_failure(case, modes):
    expected = expectations(case)
    for mode in modes:
        if error := failure(case, mode, expected):
            return report(case, mode, error)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    parser.add_argument("--patience", type=float, default=300, help="seconds after which a program hangs")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument(
        "--guard", choices=["start", "end"], help="put a guard page at that end of each buffer"
    )
    parser.add_argument("--show", action="store_true", help="print each case before it runs, to find a crash")
    parser.add_argument("--refusals", action="store_true", help="list what Lissom refused of ragged tensors")
    options = parser.parse_args()
    faulthandler.enable()
    resource.setrlimit(
        resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES)
    )  # a huge result raises, and is not drawn
    torch.set_num_threads(1)
    if options.guard:
        import guard_pages

        guard_pages.install(options.guard)
    deadline, refusals, ran, failed = time.monotonic() + options.seconds, Counter(), 0, 0
    seeds = range(options.start, options.start + options.count)
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        faulthandler.dump_traceback_later(options.patience, exit=True)
        case, refused = draw(seed)
        refusals.update(re.sub(r"-?\d+", "_", line)[:170] for line in refused)
        if options.show:
            print(f"seed {seed}: {case}", flush=True)
        if found := first_failure(case, options.modes):
            print(f"seed {seed} FAILED: {found}\n", flush=True)
            failed += 1
        ran += 1
    for line, count in refusals.most_common(60) if options.refusals else ():
        print(count, line)
    print(f"{ran} programs, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
