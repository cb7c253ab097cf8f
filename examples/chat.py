"""Chats with SmolLM2-135M-Instruct, a line at a time: `python chat.py model.onnx`.

docs/generation.md says how to make the model.
"""

import sys

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tenvoy as tv

REPOSITORY, END_OF_TURN = "HuggingFaceTB/SmolLM2-135M-Instruct", 2
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
model = tv.load(sys.argv[1])
state = model.stateful()

turn = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
print("Type a message, or Ctrl-D to end.")
for line in sys.stdin:
    turn += f"<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
    unprinted, prompt, turn = [], tokenizer.encode(turn).ids, ""
    for token in model.generate(prompt, stop=END_OF_TURN, state=state):
        unprinted.append(token)
        # A character may take several tokens.
        if not (text := tokenizer.decode(unprinted)).endswith("\N{REPLACEMENT CHARACTER}"):
            print(text, end="", flush=True)
            unprinted.clear()
    print()
