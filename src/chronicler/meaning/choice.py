"""The record of which model an archive uses. Search by meaning is enabled while it exists."""

from pathlib import Path

import msgspec

from chronicler import codec
from chronicler.archive import folder
from chronicler.errors import ChroniclerError, explain

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
ENABLE = "Run `chronicler meaning enable`."
"""This is the remedy for a model or for vectors that are missing or damaged."""


class Choice(msgspec.Struct, frozen=True, kw_only=True):
    """A model, with all that is needed to load it and to use it as its authors intended."""

    name: str
    """The model's name on Hugging Face, or the absolute path of the folder that the user named."""
    onnx_file: str
    tokenizer_file: str
    checksum: str = ""
    """The checksum of those two files."""
    pooling: str = "mean"
    """How the vectors of a text's tokens become one: "mean", "cls", "max" or "last"."""
    query_prefix: str = ""
    text_prefix: str = ""
    baseline: float = 0.0
    """The cosine that the model gives to unrelated texts: about 0 for some, and 0.7 for others."""

    @property
    def key(self) -> str:
        """Vectors can be compared only if they were made under the same key."""
        return f"{self.checksum} {self.pooling} {self.text_prefix}"


_decoder = msgspec.json.Decoder(Choice)


def location(root: str) -> Path:
    return Path(root, folder.PRIVATE, "meaning.json")


def read(root: str) -> Choice | None:
    """Return an archive's model, or None if it has none. Raise ChroniclerError for damage."""
    path = location(root)
    try:
        chosen: Choice = codec.loads(path.read_bytes(), _decoder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ChroniclerError(explain(error), ENABLE) from None
    except ValueError:
        remedy = "Run `chronicler meaning enable`, with --model if you had chosen another model."
        raise ChroniclerError(f"{path} is damaged", remedy) from None
    return chosen
