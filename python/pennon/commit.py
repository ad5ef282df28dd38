"""Where pylance keeps the exception for a conflict between writers."""

from pennon.errors import CommitConflictError

__all__ = ["CommitConflictError"]
