"""Run `chronicler meaning enable`, but embed only the first pieces, and reuse their vectors.

That fills a store of the real size in minutes and not in hours. The time of a search does not
depend on what the vectors hold.
"""

import random

from chronicler.cli import main
from chronicler.meaning.runtime import Model

_EMBEDDED_PIECES = 500
_embed = Model.stored_vector
_vectors = []
_random = random.Random(0)


def _stored_vector(model, piece):
    if len(_vectors) < _EMBEDDED_PIECES:
        _vectors.append(_embed(model, piece))
    return _random.choice(_vectors)


if __name__ == "__main__":
    Model.stored_vector = _stored_vector
    main()
