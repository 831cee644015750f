"""Calls through the openai SDK, as another library would make them."""


def user(text):
    return {"role": "user", "content": text}


def ask(client, *messages, **more):
    turns = [user(one) if isinstance(one, str) else one for one in messages]
    return client.chat.completions.create(**{"model": "gpt-4o", "messages": turns} | more)


def said(client, *messages, **more):
    answer = ask(client, *messages, **more)
    if more.get("stream"):
        return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)
    return answer.choices[0].message.content
