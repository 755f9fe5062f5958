"""Markdown tables, printed a row at a time so that a long benchmark shows what it has."""


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
