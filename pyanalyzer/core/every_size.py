"""The session on which a transformation works, so that its result is right for all that the model accepts."""

from dataclasses import replace

from pyanalyzer.core.session import Session


def for_every_size(session: Session, *, ignores_declarations: bool = False) -> Session:
    """Drop the sizes that the user gave, and leave a shape unknown where inference fails.

    With `ignores_declarations`, inference rests on the declared inputs and on nothing else.
    """
    settings = replace(
        session.settings,
        dims={},
        shapes={},
        bounds={},
        keep_going=True,
        ignores_declarations=ignores_declarations,
    )
    return session.changed(settings=settings)
