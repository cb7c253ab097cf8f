"""SmolLM2-135M at 4 bits in onnxruntime-genai and in llama.cpp, for generation.py.

Each function loads the model, and gives a function from a prompt to its stream of greedy tokens.
"""

import ctypes
import json
import tempfile
from pathlib import Path

import numpy as np

from harness import CACHE

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2304


def onnxruntime_genai(path, threads):
    import onnx
    import onnxruntime_genai as genai

    settings = json.loads(onnx.load(path).metadata_props[0].value)
    settings["model"]["decoder"]["session_options"]["intra_op_num_threads"] = threads
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        Path(folder, "model.onnx").hardlink_to(path)
        Path(folder, "genai_config.json").write_text(json.dumps(settings))
        model = genai.Model(folder)

    def stream(prompt):
        options = genai.GeneratorParams(model)
        options.set_search_options(max_length=CONTEXT)
        generator = genai.Generator(model, options)

        def tokens():
            generator.append_tokens(prompt)
            while True:
                generator.generate_next_token()
                yield int(generator.get_next_tokens()[0])

        return tokens()

    return stream


def gguf_file():
    """The same weights in Q4_0, all of them, as the ONNX model has them in blocks of 32."""
    path = CACHE / "models" / "smollm2_q4_0.gguf"
    if path.exists():
        return path
    import gguf
    import ml_dtypes  # noqa: F401  (It lets NumPy hold bfloat16.)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    writer = gguf.GGUFWriter(partial := path.with_suffix(".partial"), "llama")
    for field, key in {
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "block_count": "num_hidden_layers",
        "feed_forward_length": "intermediate_size",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
        "rope_freq_base": "rope_theta",
        "vocab_size": "vocab_size",
    }.items():
        getattr(writer, f"add_{field}")(config[key])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size, kind = (
        config["hidden_size"] // config["num_attention_heads"],
        gguf.GGMLQuantizationType.Q4_0,
    )
    for name, weights in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        values, stored = weights.astype(np.float32), names.get_name(name, try_suffixes=[".weight"])
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbours, where Hugging Face's models rotate halves.
            halves = values.reshape(-1, 2, size // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            writer.add_tensor(stored, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(stored, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return partial.replace(path)


def llama_cpp(_, threads, flash_attention=True):
    import llama_cpp as llama
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    llama.llama_backend_init()
    defaults = llama.llama_model_default_params()
    model = llama.llama_model_load_from_file(bytes(gguf_file()), defaults)
    options = llama.llama_context_default_params()
    options.n_ctx = options.n_batch = CONTEXT
    options.n_threads = options.n_threads_batch = threads
    options.flash_attn_type = int(flash_attention)
    context = llama.llama_init_from_model(model, options)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def stream(unread):
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        while True:
            ids = (ctypes.c_int32 * len(unread))(*unread)
            assert llama.llama_decode(context, llama.llama_batch_get_one(ids, len(ids))) == 0
            logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (vocabulary,))
            unread = [int(logits.argmax())]
            yield unread[0]

    return stream


PEERS = {
    "onnxruntime-genai": onnxruntime_genai,
    "llama.cpp": llama_cpp,
    "llama.cpp-unfused": lambda path, threads: llama_cpp(path, threads, flash_attention=False),
}
