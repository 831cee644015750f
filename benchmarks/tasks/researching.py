"""Requests for `--web`, about small sites of made-up places. No search result's first words hold an answer."""

from benchmarks.tasks.task import Task, names_first, says_number
from tests.support.site import page

HELD_OUT_SITE = {
    "/ferry": page(
        "Ferries to Skarvoy",
        "How to reach the island by boat. The crossing from the mainland takes 55 minutes.",
        'A return ticket for an adult costs 18 euros. Bicycles have <a href="/bicycles">rules of their own</a>.',
    ),
    "/bicycles": "<main><p>Each boat takes up to 14 bicycles. A bicycle costs 3 euros each way.</p></main>",
    "/lighthouse": page(
        "The Skarvoy lighthouse",
        "The island's best known building. It was first lit in 1874, and is 31 metres tall.",
        "Visitors may climb its 142 steps from May to September.",
    ),
    "/chapel": page("The chapel", "A wooden church near the harbour. Its spire is 19 metres tall. It seats 80."),
    "/birds": page(
        "Birds of Skarvoy",
        "What nests on the cliffs. The commonest bird is the kittiwake, followed by the puffin and the shag.",
    ),
    "/hostel": page(
        "The hostel",
        "Where to sleep on the island.",
        "<table><tr><th>Room</th><th>Beds</th><th>Euros a night</th></tr><tr><td>Dormitory</td><td>12</td>"
        "<td>27</td></tr><tr><td>Double</td><td>2</td><td>74</td></tr></table>",
    ),
}
_BIRDS = ["kittiwake", "puffin", "shag"]
HELD_OUT = [
    Task("web", "", "How long does the ferry to Skarvoy take?", says_number(55)),
    Task("web", "", "In which year was the Skarvoy lighthouse first lit?", says_number(1874)),
    Task("web", "", "Which bird is most common on Skarvoy?", names_first("kittiwake", _BIRDS)),
    Task("web", "", "What does a double room in the hostel on Skarvoy cost?", says_number(74)),
    Task("web", "", "How many people does the chapel on Skarvoy seat?", says_number(80)),
    Task("web", "", "How many bicycles does the Skarvoy ferry take?", says_number(14)),
    Task("web", "", "Read SITE/lighthouse and tell me how many steps there are.", says_number(142)),
    Task("web", "", "How many metres taller is the Skarvoy lighthouse than the chapel's spire?", says_number(12)),
]

TUNING_SITE = {
    "/pool": page(
        "Elmstead swimming pool",
        "The town's indoor pool. It is 33 metres long, and the water is kept at 28 degrees.",
        'See the <a href="/prices">prices</a>.',
    ),
    "/prices": "<main><p>An adult pays 6 pounds to swim, and a child pays 4.</p></main>",
    "/library": page("Elmstead library", "Books for everyone. You may borrow 9 books at a time, for three weeks."),
}
TUNING = [
    Task("web", "", "How many books may I borrow from the library in Elmstead?", says_number(9)),
    Task("web", "", "What does an adult pay at the Elmstead swimming pool?", says_number(6)),
]
