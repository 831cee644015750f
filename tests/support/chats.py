def said(result):
    return [message.content for message in result.messages]


def speakers(result):
    return [message.name for message in result.messages]


def python(code):
    return f"```python\n{code}\n```"


def ask(agent, text="Hello"):
    return agent.generate_reply([{"role": "user", "content": text}])
