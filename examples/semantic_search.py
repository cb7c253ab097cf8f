"""Ranks sentences by meaning with MiniLM from the model hub. `make search`, or give a query."""

import sys
from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import tenvoy as tv

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DOCUMENTS = [
    "The central bank raised interest rates again.",
    "Jupiter's moons were first seen through a telescope.",
    "Knead the dough and let it rise overnight.",
    "A puppy needs a walk twice a day.",
    "The striker scored in the last minute.",
]

model = tv.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
recipe = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
recipe.padding = Padding()
tokenizer = recipe.compile()


def embed(texts: Sequence[str]) -> tv.Tensor:
    """A unit vector for each text: the mean state of its tokens."""
    encoded = tokenizer.encode_batch(list(texts))
    ids = np.array([text.ids for text in encoded])
    mask = np.array([text.attention_mask for text in encoded])
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    states = tv.asarray(model.predict(feeds)["last_hidden_state"])
    total = tv.sum(states * mask[:, :, None].astype(np.float32), axis=1)
    return total / tv.linalg.vector_norm(total, axis=1, keepdims=True)


query = " ".join(sys.argv[1:]) or "How do I bake bread?"
scores = (embed(DOCUMENTS) @ embed([query])[0]).tolist()
print(query)
for score, document in sorted(zip(scores, DOCUMENTS, strict=True), reverse=True):
    print(f"{score:5.2f}  {document}")
