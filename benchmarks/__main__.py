"""python -m benchmarks [NAME ...] prints the table of docs/performance.md."""

import argparse
import compileall
import os
import tempfile

from agent_magics.models.keys import KEY_VARIABLES
from benchmarks import captured, classroom, embedded, figures, long_work, refusals
from benchmarks.figures import ROOT

USUAL = figures.ALL | captured.ALL | long_work.ALL | classroom.ALL | refusals.ALL
ALL = USUAL | embedded.ALL

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(ALL)}; default all but embedded_*")
names = parser.parse_args().names or USUAL
if unknown := set(names) - ALL.keys():
    parser.error(f"there is no figure {min(unknown)}")
for variable in KEY_VARIABLES:
    os.environ.pop(variable, None)
journal = tempfile.TemporaryDirectory()
os.environ["AGENT_MAGICS_JOURNAL"] = journal.name
compileall.compile_dir(ROOT / "agent_magics", quiet=1)  # as installing does, and as the peers are

print("| Figure | Ours | Against | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
for name in names:
    for figure, ours, other, ratio, goal in ALL[name]():
        print(
            f"| {figure} | {ours} | {other} | {ratio:.2f} | {goal:g} | {'yes' if ratio <= goal else 'no'} |", flush=True
        )
