"""A chat's messages and figures as plain text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from agent_magics.core import outcomes
from agent_magics.core.changes import FileChange
from agent_magics.core.chat_log import AS_TOOL, BRANCH, ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.events import Activity
from agent_magics.core.messages import SCRIPTED, Message, Usage, paid, total_cost, without_stop_word
from agent_magics.core.parts import DECLINED, UNTIL, File, ToolResult
from agent_magics.core.redaction import redact_unfinished
from agent_magics.display.html import printable
from agent_magics.models.reply_builder import split_reasoning

WHY_STOPPED = {
    "finished": "The cell ended",
    "max_turns": "Reached the turn limit",
    "stop_message": "Ended on a stop message",
    "answered": "Answered",
    "unmet": "The command never passed",
    "reply_limit": "Reached the limit of automatic replies",
    "no_reply": "Ended with no reply",
    "stalled": "Stalled: nothing new was being said",
    "human_exit": "You ended the chat",
    "no_human": "Nobody was there to answer",
    "blocked": "Blocked",
    "budget": "Stopped by the budget",
    "interrupted": "Stopped",
    "error": "Failed",
}
UNISOLATED = "ran without isolation"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: int) -> str:
    return f"{count} B" if count < 1000 else f"{count / 1000:.0f} kB" if count < 1e6 else f"{count / 1e6:.1f} MB"


def dollars(usages: Sequence[Usage]) -> str:
    return amount(total_cost(paid(list(usages))))


def amount(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if cost == 0:
        return "free"
    return f"${cost:.2f}" if cost >= 0.1 else f"${cost:.4f}" if cost >= 0.0001 else "under $0.0001"


def labels(message: Message) -> list[str]:
    found = [] if message.origin == "live" else [str(message.origin)]
    if message.reply and message.reply.usage.model == SCRIPTED:
        found.append(SCRIPTED)
    if message.truncated:
        found.append("cut off by the token limit")
    if message.code and not message.code.isolated:
        found.append(UNISOLATED)
    if message.edit_of is not None or (message.code and message.code.edited):
        found.append("code edited" if message.code else "edited")
    if message.in_place_of:
        found.append(f"in place of {message.in_place_of}")
    for verdict in (verdict for verdict in message.verdicts if verdict.action == "replaced"):
        found.append(f"{'heard text that was changed' if verdict.is_input else 'changed'} by the guard {verdict.by}")
    return list(dict.fromkeys(found))


def is_typed(message: Message) -> bool:
    """Whether a person wrote the message, so that it is shown literally and not as Markdown."""
    return message.source == "human" or (message.source == "opening" and not message.depth)


def nested_kind(log: ChatLog) -> str:
    return log.label if log.label in (AS_TOOL, BRANCH) else "Nested chat"


def title(log: ChatLog) -> str:
    fork = f", forked at message {log.fork_of[1]}" if log.fork_of else ""
    label = nested_kind(log) if log.parent else log.label
    return f"{label}: {log.title}{fork}" if label else log.title + fork


def heading(message: Message) -> str:
    to = f" → {message.recipient}" if message.recipient else ""
    return printable(f"{message.name}{to}" + "".join(f" [{label}]" for label in labels(message)) + ":")


def body(message: Message) -> str:
    said = message.own_text if message.is_about_notebook else message.content
    lines = [said] if said and said.strip() else []
    lines += [f"(a picture, {size(len(picture.data))})" for picture in message.pictures]
    lines += [f"({result.name}: {result.note})" for result in message.tool_results if result.note]
    lines += [change.diff for result in message.tool_results for change in result.changes if change.diff]
    lines += filter(None, [unread_links(message)])
    lines += [f"Calls {call.name}({call.arguments})" for call in message.tool_calls]
    if message.code:
        lines += [f"New file: {file.name} ({size(file.size)})" for file in message.code.files]
        lines += message.code.hints
    return printable("\n".join(line.rstrip("\n") for line in lines) or "(no message)")


def text(message: Message) -> str:
    return f"{heading(message)}\n{body(message)}\n"


def unread_links(message: Message) -> str:
    unread = one_line(", ".join(message.unread_links), 1000)
    return f"Never read in this chat: {unread}" if unread else ""


def compacted(message: Message) -> str:
    """A line on the compaction that came before the message."""
    made = message.compaction
    assert made
    done = [made.summary and "older messages were summarised", made.longest and "long results were cut"]
    sizes = f"from about {made.tokens_before:,} tokens to {made.tokens_after:,}"
    return f"For {message.name}, {' and '.join(map(str, filter(None, done)))}: {sizes}"


def changed_tests(changes: Sequence[FileChange]) -> str:
    tests = one_line(", ".join(change.path for change in changes if change.is_test))
    return f"Tests were changed, so passing them may prove little: {tests}" if tests else ""


def applied(names: Sequence[str], folder: Path) -> str:
    return (
        f"Applied to {folder.name}: {one_line(', '.join(names))}"
        if names
        else f"{folder.name} has these changes already."
    )


def so_far(activity: Activity) -> tuple[str, str]:
    """The status of some work, and the part of its message that may be shown."""
    thought, said = split_reasoning(redact_unfinished("".join(activity.pieces)))
    status = "is thinking" if thought and not said else activity.status
    if activity.progress:
        done, total = activity.progress
        status += f": {size(done)} of {size(total)}" if activity.unit == "B" else f": {done:,} of {total:,}"
        status += " tokens" * (activity.unit == "token")
    return printable(f"{activity.speaker} {status}".strip()), printable(said) if activity.is_message else ""


def spending(usages: Sequence[Usage]) -> list[str]:
    if not usages:
        return []
    origins = Counter(usage.origin for usage in usages)
    calls = counted(origins.pop("live", 0), "model call")
    calls += "".join(f", {number:,} {origin}" for origin, number in origins.items())
    cost = dollars(usages)
    tokens = counted(sum(usage.prompt_tokens + usage.completion_tokens for usage in usages), "token")
    if cost == "unknown":
        is_guarded = all(usage.cost is not None or usage.stand_in_cost for usage in paid(list(usages)))
        cost = f"cost unknown, so {'the budget assumes a high price' if is_guarded else 'only max_calls guards it'}"
    left = [usage.allowance_left for usage in usages if usage.allowance_left is not None]
    return [calls, tokens, cost, *([allowance(min(left))] if left else [])]


def allowance(left: float) -> str:
    return f"{amount(left) if left else 'nothing'} of your allowance left"


def embedded(files: Sequence[File]) -> list[str]:
    names = [file.name for file in files if file.data is not None]
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return [f"embeds {', '.join(names[:5])}{more}"] if names else []


def footer(log: ChatLog) -> list[str]:
    why = f"{WHY_STOPPED[log.stop_reason]} ({log.stop_reason})"
    return [
        why,
        counted(log.turns, "turn"),
        *spending(log.usages),
        f"{log.seconds:.1f} s",
        *filter(None, [scores(log)]),
        *["for its code, run %ask --to-cell"]
        * (log.stop_reason == "answered" and any(one.code for one in log.messages)),
    ]


def scores(log: ChatLog) -> str:
    said = {True: "passed", False: "not passed", None: "no score"}
    return ", ".join(
        f"{name}: {said[value] if isinstance(value, bool | None) else one_line(value)}"
        for name, value in log.scores.items()
    )


def detail(log: ChatLog) -> str:
    """What to say under a running chat's footer. An error prints its own line."""
    return "" if log.stop_reason == "error" else log.detail


def own_summary(log: ChatLog) -> str:
    """The summary, unless it only repeats the last message."""
    said = [message for message in log.own_messages if not message.aside]
    last = said[-1].content or "" if said else ""
    repeats = (without_stop_word(last), last.replace("TERMINATE", ""), "")  # older recordings hold the second
    return log.summary if isinstance(log.summary, str) and log.summary not in repeats and said else ""


def doubts(logs: Sequence[ChatLog]) -> list[str]:
    """The commonest warnings of a batch's chats, each with its count."""
    found = Counter(note for notes in outcomes.notes(logs) for note in notes)
    return [f"In {counted(count, 'chat')}, {note}." for note, count in found.most_common(3)]


def batch_lines(logs: Sequence[ChatLog]) -> list[str]:
    statuses = outcomes.count_statuses(logs)
    counts = [
        f"{statuses[status]:,} {status}" for status in ("failed", "blocked", "unmet", "not run") if statuses[status]
    ]
    passes = outcomes.Scoring(logs).passes(logs)
    counts += [f"{passed:,} of {judged:,} passed {name}" for name, (passed, judged) in passes.items()]
    usages = [usage for log in logs for usage in log.usages]
    failures = [f"{log.label}: {log.detail}" for log in logs if log.detail]
    return [" · ".join([counted(len(logs), "chat"), *counts, *spending(usages)]), *failures[:3], *doubts(logs)]


def how_it_went(result: ToolResult) -> str:
    success = "passed" if result.name == UNTIL else "returned"
    return "was declined" if result.note == DECLINED else "failed" if result.is_error else success
