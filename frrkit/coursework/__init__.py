"""What `frrkit course` does: student editions, marking, and a classroom bundle.

An assignment's tests import `partial_credit`, which needs no extra.
"""

from frrkit.coursework.credit import partial_credit

__all__ = ["partial_credit"]
