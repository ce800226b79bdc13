"""Feed the parsers and loaders damaged input. Anything but a result or a GraphCFError is a fault.

    python tests/faults/fuzz.py --cases 2000              # every target
    python tests/faults/fuzz.py times --first 17 --cases 1  # one case again

A case depends on its target and number alone. Cases run in a child process under a cap on memory
and on each one's processor time, so that a crash or a hang is reported like any other fault.
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from itertools import product
from pathlib import Path

MEMORY_BYTES = 3 << 30
PROCESSOR_SECONDS = 60  # a case may have to compile kernels
WALL_SECONDS = 600


def targets():
    from faults import fuzz_files, fuzz_text

    return fuzz_text.TARGETS | fuzz_files.TARGETS


def fuzz(cases):
    """Yield (target, number, outcome) for each case: "result", "refused", or else the fault."""
    context = multiprocessing.get_context("spawn")
    left = list(cases)
    while left:
        receiver, sender = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as folder, receiver:
            child = context.Process(target=_work, args=(left, folder, sender), daemon=True)
            child.start()
            sender.close()
            try:
                while left:
                    outcome = receiver.recv()
                    yield *left.pop(0), outcome
            except EOFError:
                child.join()
                yield *left.pop(0), f"The process ended with status {child.exitcode}."
            finally:
                child.kill()
                child.join()


def _work(cases, folder, sender):
    # Every thread's stack and buffers count towards the cap, so a large machine gets few.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    os.chdir(folder)
    from graphcf import GraphCFError

    known = targets()
    for name, number in cases:
        signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
        signal.alarm(WALL_SECONDS)
        try:
            known[name](random.Random(f"{name} {number}"))
            sender.send("result")
        except GraphCFError:
            sender.send("refused")
        except Exception:
            sender.send(traceback.format_exc(-3).encode(errors="replace").decode())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="TARGET", help=", ".join(targets()))
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=1000, help="how many for each target")
    given = parser.parse_args()
    names, counts = given.names or list(targets()), Counter()
    for name, number, outcome in fuzz(
        product(names, range(given.first, given.first + given.cases))
    ):
        if outcome not in ("result", "refused"):
            print(f"== {name} {number}\n{outcome}", flush=True)
            outcome = "fault"
        counts[name, outcome] += 1
    for name in names:
        print(name, *(f"{counts[name, kind]} {kind}" for kind in ("result", "refused", "fault")))
    return any(outcome == "fault" for _, outcome in counts)


if __name__ == "__main__":
    sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in ("", "support")]
    sys.exit(main())
