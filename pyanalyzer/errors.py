"""The errors that pyanalyzer raises on purpose. Each message is one line that names the cause."""


class AnalyzerError(Exception):
    """The base of pyanalyzer's errors. A command that ends with one exits with its `exit_status`."""

    exit_status = 3


class InputError(AnalyzerError):
    """A model, rule, name or option is wrong."""

    exit_status = 2


class RewriteError(AnalyzerError):
    """A rewrite was refused, or did not keep the model's results."""

    exit_status = 1


class UnverifiedError(AnalyzerError):
    """Verification found no difference, but there is an output that it could not compare."""


class WriteError(AnalyzerError, OSError):
    """An output could not be written, as on a full disk."""


class LimitError(AnalyzerError):
    """An engine reached its limit of memory or time."""

    def __init__(self, limit: str, advice: str = "") -> None:
        super().__init__(f"{limit}; {advice}" if advice else limit)
        self.limit = limit
        """The part of the message that says which limit was reached."""
        self.advice = advice


class EngineError(AnalyzerError):
    """An engine failed for a reason of its own."""
