"""Writes down up to 30 seconds of English with Whisper-tiny: `python transcribe.py speech.wav`."""

import sys

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from whisper_features import log_mel, read_wav

import tenvoy as tv

REPOSITORY = "Xenova/whisper-tiny"
encoder = tv.load(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
decoder = tv.load(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
# Start a transcript, in English, untranslated and without timestamps.
START, END = [50258, 50259, 50359, 50363], 50257

heard = encoder.predict([log_mel(read_wav(sys.argv[1]))])["last_hidden_state"]
tokens = decoder.generate(START, stop=END, feeds={"encoder_hidden_states": heard})
print(tokenizer.decode(list(tokens)).strip())
