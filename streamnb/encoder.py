"""Turns texts into vectors with a sentence encoder in ONNX form, from the Hugging Face hub or a folder."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamnb.arrays import Singles
from streamnb.errors import SettingsError

# Not the quantised network: it scales a whole batch at once, so a text's vector would depend on the texts beside it.
NETWORK, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
MAX_TOKENS = 256  # of a text; the rest is not read
MAX_CHARACTERS = 32 * MAX_TOKENS
BATCH_TOKENS = 512  # with padding. Larger batches are no faster on a CPU
MAX_THREADS = 4


class Encoder:
    """A text's vector is the mean of the network's output for its tokens, scaled to a length of one."""

    def __init__(self, name: str) -> None:
        try:
            network, tokenizer = _locate(name, NETWORK), _locate(name, TOKENIZER)
            self.digest = _digest(network, tokenizer)
            self._session, self._tokenizer = _open_network(network), _open_tokenizer(tokenizer)
            self._inputs = {each.name for each in self._session.get_inputs()}
            self.length: int = self._run([self._tokenizer.encode("a").ids]).shape[1]
        except ImportError as error:
            problem = f"`embed` needs the package {error.name}, which is not installed."
            raise SettingsError(problem, "In streamnb's folder, run: pip install '.[embed]'") from None
        except Exception as error:  # each of the three libraries has errors of its own
            problem = f'The embedding model "{name}" cannot be loaded: {" ".join(str(error).split()):.300}'
            remedy = f"Name a model on the Hugging Face hub, or a folder, that has {NETWORK} and {TOKENIZER}."
            raise SettingsError(problem, remedy) from None

    def encode(self, texts: Sequence[str]) -> Singles:
        """A row for each text."""
        readable = [text[:MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch(readable)]
        vectors = np.empty((len(texts), self.length), np.float32)
        for batch in _batches_of_like_length(tokens):
            vectors[batch] = self._run([tokens[row] for row in batch])
        return vectors

    def _run(self, tokens: list[list[int]]) -> Singles:
        lengths = np.array([len(ids) for ids in tokens])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
        by_token = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        sums = np.einsum("btd,bt->bd", by_token, mask.astype(np.float32))
        vectors: Singles = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors


def _batches_of_like_length(tokens: list[list[int]]) -> Iterator[list[int]]:
    batch: list[int] = []
    for row in sorted(range(len(tokens)), key=lambda row: len(tokens[row])):
        if batch and (len(batch) + 1) * len(tokens[row]) > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


def _locate(name: str, file: str) -> Path:
    if Path(name).is_dir() or name.startswith((".", "/")):
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    return Path(hf_hub_download(repository, file, revision=revision or None))


def _digest(*paths: Path) -> str:
    digests = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digests.update(hashlib.file_digest(file, "sha256").digest())
    return digests.hexdigest()


def _open_network(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(os.cpu_count() or 1, MAX_THREADS)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or they would burn CPU between turns
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _open_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
    return tokenizer.compile()
