"""Requests to label a text, each asked with a schema and in plain words, and with its choices in several orders.

The texts and their labels are model-written.
"""

from dataclasses import dataclass, field
from typing import Literal

import pydantic

ORDERS = 3


@dataclass(frozen=True)
class LabelSet:
    name: str
    """The schema's class. Its field is `label_field`."""
    label_field: str
    question: str
    texts: dict[str, list[str]]
    """By their right labels."""
    schema_is_all: bool = False
    """Whether the request with a schema is the text alone, with no question."""
    other_fields: dict[str, type] = field(default_factory=dict)

    def choices(self, order: int) -> list[str]:
        """Each order starts with another choice."""
        labels = list(self.texts)
        return labels[order:] + labels[:order]

    def schema(self, order: int) -> type[pydantic.BaseModel]:
        fields = {self.label_field: Literal[tuple(self.choices(order))], **self.other_fields}
        return pydantic.create_model(self.name, **{name: (kind, ...) for name, kind in fields.items()})

    def with_schema(self, text: str) -> str:
        return text if self.schema_is_all else f"{self.question}\n\n{text}"

    def in_plain_words(self, text: str, order: int) -> str:
        *others, last = self.choices(order)
        return f"{self.question} Answer with one word: {', '.join(others)} or {last}.\n\n{text}"


TUNING = [
    LabelSet(
        "Ticket",
        "team",
        "Which team should handle this message?",
        {
            "billing": [
                "There is a charge on my card that I don't recognise.",
                "Can I get last month's invoice with my company's name on it?",
            ],
            "technical": [
                "The screen stays white after I sign in.",
                "Exporting to PDF gives me an empty file.",
                "The reset link says that it has expired.",
            ],
            "shipping": [
                "My parcel has been at the depot for nine days.",
                "The box arrived at my old address.",
                "Nobody rang the bell, but it says that I wasn't home.",
            ],
        },
        schema_is_all=True,
    ),
    LabelSet(
        "Review",
        "sentiment",
        "How does the writer of this review feel?",
        {
            "positive": [
                "Quiet room, kind staff, and I slept like a stone.",
                "I didn't expect much, and now I use it every day.",
                "Worth every cent.",
            ],
            "negative": [
                "We waited an hour for two cold pizzas.",
                "It looks nice, which is all that it does.",
                "The handle came off in the first week.",
            ],
            "neutral": ["It is a kettle. It came on Tuesday.", "The room was on the third floor, next to the lift."],
        },
    ),
    LabelSet(
        "Article",
        "section",
        "In which section of the newspaper does this headline belong?",
        {
            "politics": ["Coalition talks stall over pension age", "Mayor survives vote of no confidence"],
            "sport": ["Late header sends hosts into the final", "Injured sprinter will miss the relay"],
            "science": ["Ice cores show a warmer past than was thought", "Probe sends back first images of comet"],
            "business": ["Shoe maker's profits fall by a third", "Two airlines agree to merge"],
        },
        schema_is_all=True,
        other_fields={"is_bad_news": bool},
    ),
]

HELD_OUT = [
    LabelSet(
        "Letter",
        "subject",
        "What is this parent's letter to the school about?",
        {
            "absence": [
                "She has a fever and will stay in bed today.",
                "We are at a funeral on Friday, so he won't be in class.",
                "He has to leave at eleven for the dentist.",
            ],
            "meals": [
                "Please note that she mustn't eat nuts.",
                "Is there a vegetarian choice on Thursdays?",
                "He says that the portions are too small.",
            ],
            "transport": [
                "The bus has been twenty minutes late all week.",
                "Could the driver stop at the corner of Mill Road?",
            ],
        },
        schema_is_all=True,
    ),
    LabelSet(
        "Repair",
        "trade",
        "Whom should the landlord send?",
        {
            "plumber": [
                "The kitchen tap drips all night.",
                "Water stands in the shower for an hour.",
                "The toilet won't stop running.",
            ],
            "electrician": [
                "The socket by the bed gave off sparks.",
                "All the lights go out when I turn on the oven.",
                "The doorbell has been dead since the storm.",
            ],
            "locksmith": ["My key snapped off in the front door.", "The cellar door won't lock any more."],
        },
    ),
    LabelSet(
        "Comment",
        "kind",
        "What kind of comment on the course is this?",
        {
            "praise": ["The examples made everything click.", "Best lecturer I have had so far."],
            "complaint": ["The slides were unreadable from the back.", "We got our marks two months late."],
            "question": ["Will the exam cover chapter nine?", "Where do I hand in the second essay?"],
            "suggestion": ["You could add a short break after an hour.", "It might help to put the data online."],
        },
        schema_is_all=True,
        other_fields={"needs_answer": bool},
    ),
]
