"""Descriptions of exceptions that users' code raises."""

import re

_TORCHSCRIPT_ERROR = re.compile(
    r"module 'torch\.jit' has no attribute|cannot import name '\w+' from 'torch\.jit'"
)


def describe_error(error: BaseException) -> str:
    """Return the exception's type and message, and the fix for a known incompatibility."""
    description = f"{type(error).__name__}: {error}"
    if _TORCHSCRIPT_ERROR.search(description):
        return (
            f"{description}. torch 2.16 removed torch.jit.load, and torch 2.15 is the last "
            "release that has it: pip install 'torch<2.16'"
        )
    return description
