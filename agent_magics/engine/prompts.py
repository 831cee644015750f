"""Our own words to models. A replay ignores them, so they can change without breaking a recording."""

from agent_magics.models.prompt import FINISH_RULE

HELPFUL = "You are a helpful assistant."
_SOLVER = (
    "You solve tasks, using code whenever something must be computed, read or drawn. "
    "Write the whole program in one ```python block (or ```sh for shell commands), then stop and wait: "
    "your partner runs it and sends you its output. Never guess that output. "
    "Print what you need to see, and show charts with plt.show(). If the code fails, send a corrected program. "
    "When a task needs no code, just answer it."
)
ASSISTANT = f"{_SOLVER} {FINISH_RULE}"
SUMMARISE = "Summarise the conversation above in one or two sentences: its outcome, with no preamble."
IN_COMPANY = (
    "You are {name}, in a conversation with others. Write only your own next message, without a name before it."
)
CHOOSE_SPEAKER = "You decide who speaks next in a group. Its members are:\n{roles}"
CHOOSE_NOW = "Who should speak next? Answer with exactly one of these names: {names}."
CHOICE_UNCLEAR = "Your last answer did not name exactly one of them. "
INTRODUCTIONS = "These are the members of this group:\n{roles}"
KEEP_VARIABLES = "Your Python code must leave its result in: {names}."
WRONG_SHAPE = "That doesn't fit the schema: {problems}. Send the corrected JSON object and nothing else."

# A wording that is replaced must stay listed: lessons copy `system_message` into their own.
_BUILT_IN = (ASSISTANT, HELPFUL)


def written_by_user(system_message: str) -> str:
    for text in _BUILT_IN:
        system_message = system_message.replace(text, "")
    return system_message.strip()
