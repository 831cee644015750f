"""One small chat of every pattern, as cells, with the replies that its model gives."""

from tests.support.chats import python
from tests.support.server import call

AGENTS = """
import agent_magics
looked = []
def look(): looked.append(1); return "a tree"
%agent ann
%agent bob
%agent cy
%agent looker --tools look
%agent runner --no-model --code
"""
NESTED = "ann.register_nested_chats([{'recipient': cy, 'max_turns': 1, 'summary_method': 'reflection_with_llm'}, {'recipient': looker, 'message': 'And?', 'max_turns': 1}], trigger=bob)"  # noqa: E501
PATTERNS = {
    "pair": (["%%initiate_chat ann bob --max-turns 2 --summary reflect\nGo."], []),
    "python": (["ann.initiate_chat(bob, message='Go.', max_turns=2)"], []),
    "person": (['%%initiate_chat bob --answer "Typed." --max-turns 2\nGo.'], []),
    "code": (["%%initiate_chat runner bob --max-turns 2\nGo."], [python("open('a', 'a').write('x')\nprint(1)")]),
    "tools": (["%%initiate_chat ann looker --max-turns 2\nGo."], [call("look")]),
    "nested": ([NESTED, "%%initiate_chat ann bob --max-turns 2\nGo."], []),
    "group": (["%%initiate_chat ann bob cy --max-turns 2 --speaker random\nGo."], []),
    "chosen": (["%%initiate_chat ann bob cy --max-turns 1 --speaker auto\nGo."], ["cy", "One.", "bob"]),
    "hub": (["%%msghub ann bob --rounds 2\nGo."], []),
    "parallel": (["%%msghub ann bob --rounds 2 --parallel\nGo."], []),
    "continued": (
        ["%%initiate_chat ann bob --max-turns 1\nGo.", "%%initiate_chat ann bob --max-turns 1 --continue"],
        [],
    ),
}


def play(cell, server, name):
    cells, script = PATTERNS[name]
    server.say(*script)
    return [cell(source) for source in [AGENTS, *cells]][-1]
