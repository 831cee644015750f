"""Text that a spreadsheet must not run."""


def as_spreadsheet_text(text: str) -> str:
    """With a quote in front, if it would be taken for a formula."""
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
