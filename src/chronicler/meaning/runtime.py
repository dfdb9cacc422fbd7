"""Run an embedding model with ONNX Runtime. Only `model.py` starts one."""

import os
from itertools import combinations
from typing import Any

# ONNX Runtime sends usage data to its makers, unless this is set before it is loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from chronicler.meaning import vectors
from chronicler.meaning.choice import Choice

Vector = NDArray[np.float32]

_MAX_TOKENS = 512
_ONLY_FATAL_ERRORS = 4
_POOLED_OUTPUT = "sentence_embedding"
_UNRELATED_TEXTS = (
    "The build fails because a header file is missing.",
    "Simmer the lentils for twenty minutes.",
    "Who won the match last night?",
    "Rename this variable and update the tests.",
    "The glacier retreated during the last century.",
    "Please move my appointment to Friday.",
)


class Model:
    """Turns texts into vectors, on one core. Any thread may use it."""

    def __init__(self, chosen: Choice) -> None:
        self._chosen = chosen
        tokenizer = Tokenizer.from_file(chosen.tokenizer_file)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_ERRORS
        self._session = onnxruntime.InferenceSession(
            chosen.onnx_file, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]

    def query_vector(self, query: str) -> Vector:
        return self._embed(self._chosen.query_prefix + query)

    def stored_vector(self, piece: str) -> bytes:
        """Return the vector of a piece of a conversation, in the form in which it is stored."""
        vector = self._embed(self._chosen.text_prefix + piece)
        return np.rint(vector * vectors.LENGTH).astype(np.int8).tobytes()

    def knows_word(self, word: str) -> bool:
        """Return True if the model has one token for the whole word, as it has for common words."""
        # Some tokenizers have their whole words only with the space that comes before them.
        ids = self._tokenizer.encode(f" {word}", add_special_tokens=False).ids
        return len(ids) == 1 and self._tokenizer.decode(ids).strip() == word

    def measure_baseline(self) -> float:
        """Return the mean cosine of texts that have nothing to do with each other."""
        unrelated = [self.query_vector(text) for text in _UNRELATED_TEXTS]
        return float(np.mean([first @ second for first, second in combinations(unrelated, 2)]))

    def _embed(self, text: str) -> Vector:
        """Return a text's vector, of length 1.

        Texts are not batched. On one core that is no quicker, and in a quantized model it would
        make each vector depend on the other texts of its batch.
        """
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())
        columns = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": list(range(len(encoding))),
        }
        inputs = {name: np.array([columns[name]], dtype=np.int64) for name in self._inputs}
        (batch,) = self._session.run([self._output], inputs)
        vector = _pool(batch[0], self._chosen.pooling)
        return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


def _pool(output: NDArray[Any], pooling: str) -> Any:
    """Make one vector from the vectors of a text's tokens, unless the model has done that."""
    if output.ndim == 1:
        return output
    if pooling == "cls":
        return output[0]
    if pooling == "last":
        return output[-1]
    if pooling == "max":
        return output.max(axis=0)
    return output.mean(axis=0)
