"""Limits on input, all well above real use. The sandbox has its own in `sandbox/policy.py`."""

from agent_magics.core.errors import UsageError

MESSAGE_CHARS = 2_000_000
INSERTED_CHARS = 200_000
MAGIC_LINE_CHARS = 20_000
CONFIG_BYTES = 100_000
RECORDING_BYTES = 200_000_000
UNPACKED_CHARS = 1_000_000_000  # of the requests in one file of recordings
NESTING_DEPTH = 16
TOOL_ROUNDS = 10
LONG_TOOL_ROUNDS = 30  # with --web, --plan or --repo
UNTIL_FAILURES = 5
HANDOFFS = 10  # in one turn
PICTURE_PIXELS = 1568  # on the longer side; providers scale anything larger down themselves
PICTURE_BYTES = 1_000_000
PICTURE_FILE_BYTES = 50_000_000
PHOTO_FILE_PIXELS = 120_000_000  # for JPEG and PNG
PICTURE_FILE_PIXELS = 40_000_000  # for other formats, whose decoders hold several copies
WEBP_FILE_PIXELS = 30_000_000
PICTURE_PAGES = 100
PICTURES_IN_PROMPT = 20
DOCUMENT_BYTES = 200_000_000
DOCUMENT_CHARS = 50_000_000  # of text that is made from markup
UNPACKED_BYTES = 50_000_000  # of an Office file or a PDF, without its pictures
PDF_PART_BYTES = 20_000_000
ATTACHED_TEXT_BYTES = 30_000_000  # with pasted pictures, and a notebook's outputs
ATTACHED_UNPACKED_BYTES = 10_000_000
DOCUMENTS = 20_000
NOTE_CHARS = 2000
MEMORY_BYTES = 50_000_000
STORED_TABLE_CHARS = 20_000_000
BATCH_CHATS = 100_000
PLAN_STEPS = 50
SKILLS = 200
SKILL_BYTES = 50_000_000  # of all the files of an agent's skills
PAGE_BYTES = 10_000_000
PAGE_SECONDS = 20
PAGE_PART_CHARS = 4000
REDIRECTS = 5
ROSTER_BYTES = 2_000_000
STUDENTS = 5000
CLASS_BODY_BYTES = 5_000_000
CLASS_TEXT_CHARS = 1_000_000  # of a request, without its pictures
CLASS_MESSAGES = 2000
CLASS_TEXTS = 256  # in one request for embeddings
CLASS_CALLS_AT_ONCE = 4  # for each student, as are the next three
CLASS_OPEN_CALLS = 32  # with those that wait
CLASS_CALLS_A_MINUTE = 300
CLASS_BYTES_A_MINUTE = 30_000_000
REPOSITORY_FILES = 20_000
REPOSITORY_BYTES = 200_000_000
CHANGED_FILE_BYTES = 5_000_000
CHANGED_FILES = 1000  # by one command
EMBEDDED_FILE_BYTES = 1_000_000
EMBEDDED_BYTES_PER_RESULT = 4_000_000


def check_message(text: str, what: str = "The message") -> None:
    if len(text) > MESSAGE_CHARS:
        raise UsageError(
            f"{what} has {len(text):,} characters; the limit is {MESSAGE_CHARS:,}. "
            "Shorten it, or give the data to generated code with --share or --files."
        )
