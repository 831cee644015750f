"""`%agent_config`, `%agent_replay`, `%agent_capture`, `%agent_join`, `%agent_show` and `%agent_alias`."""

from __future__ import annotations

import os
import re

from agent_magics.api import session
from agent_magics.commands.magics import values
from agent_magics.commands.magics.options import MAGICS
from agent_magics.compat.aliases import alias
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.display import frontend


def agent_config(line: str, cell: None) -> None:
    words = MAGICS["agent_config"].parse(re.sub(r"(?<=\w)\s+=\s*", "=", line)).names
    if not words:
        from agent_magics.api.status import status

        frontend.show(status())
    for word in words:
        if "=" not in word:
            raise UsageError(f"Write settings as KEY=VALUE, such as model=local, not {word!r:.60}.")
    pairs = (word.split("=", 1) for word in words)
    session.configure(**{key.replace("-", "_"): values.fill(value) for key, value in pairs})


def agent_replay(line: str, cell: None) -> None:
    options = MAGICS["agent_replay"].parse(line)
    words = options.names
    if not words:
        raise UsageError("Name a saved notebook or a .json recording, or say off: %agent_replay PATH")
    from_command_line = os.environ.get(session.REPLAY_VARIABLE)
    if (earlier := session.the_session().replay) and words == ["off"] and (skipped := earlier.name_skipped_writes()):
        session.notify(skipped)
    try:
        replay = session.replay(from_command_line or values.fill(" ".join(words)), options.edition or 1)
    except MissingFileError as error:
        raise MissingFileError(f"{error} To go live: %agent_replay off") from None
    if replay and not replay.chats:
        session.replay(None)
        raise UsageError(f"{replay.origin} holds no recordings. Run it with record=full, and save it with its outputs.")
    if replay:
        print(f"Replaying {replay.origin}. To go live: %agent_replay off")
    elif from_command_line:
        print("The outputs below were made by a live run. When you run this cell, it turns replay on.")
    else:
        print("Replay is off: chats run live.")


def agent_capture(line: str, cell: None) -> None:
    options = MAGICS["agent_capture"].parse(line)
    if options.names not in ([], ["on"], ["off"]):
        raise UsageError(f"%agent_capture takes only off, or --hosts A,B. It doesn't take {options.names[0]!r:.60}.")
    if options.names != ["off"]:
        from agent_magics.api.capture.switch import capture

        capture(",".join(map(values.fill, options.hosts or ())))
    elif running := session.the_session().capture:
        running.stop()


def agent_join(line: str, cell: None) -> None:
    from agent_magics.api import joining

    options = MAGICS["agent_join"].parse(line)
    if len(options.names) != 1:
        raise UsageError("Give only the class's address, as in: %agent_join URL. You are then asked for your token.")
    address = values.fill(options.names[0])
    print(joining.leave() if address == "off" else joining.join(address, with_new_token=options.new))


def agent_show(line: str, cell: None) -> None:
    from agent_magics.display.live.reloading import Missed

    if MAGICS["agent_show"].parse(line).names or not Missed.latest:
        raise UsageError("%agent_show shows only what a reloaded page missed. For any chat, use last_chat.show().")
    Missed.latest.show_again()


def agent_alias(line: str, cell: None) -> None:
    alias(*MAGICS["agent_alias"].parse(line.replace(",", " ")).names)
