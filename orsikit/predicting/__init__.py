"""What the three `predict` commands share: files, folders and arrays in; resumable blocks; summaries and zones out.

Only the light `Output` is imported here, so that a command's help is instant.
"""

from orsikit.predicting.output import Output

__all__ = ["Output"]
