"""Runs lessons live on the embedded model, and replaces each notebook and its recording with that run.

    python tools/record_lessons.py [WORD ...]     those whose name holds a WORD; default all

The person's answers are in each notebook's metadata, under agent_magics.answers.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat

from agent_magics.commands.cli import main

LESSONS = Path(__file__).parent.parent / "notebooks"


def record(lesson: Path) -> None:
    answers = nbformat.read(lesson, 4).metadata.get("agent_magics", {}).get("answers", [])
    with tempfile.TemporaryDirectory() as out:
        if main(["record", str(lesson), f"--out={out}", *(f"--answer={text}" for text in answers)]):
            sys.exit(f"{lesson.name} failed, and is left as it was.")
        lesson.write_bytes(Path(out, lesson.name).read_bytes())


if __name__ == "__main__":
    os.environ.update(AGENT_MAGICS_MODEL="local", AGENT_MAGICS_CACHE="off")
    for lesson in sorted(LESSONS.glob("*.ipynb")):
        if not sys.argv[1:] or any(word in lesson.name for word in sys.argv[1:]):
            record(lesson)
