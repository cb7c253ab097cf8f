"""What quantizing DistilBERT (SST-2) with tenvoy gains, beside onnxruntime's dynamic quantization.

Each runtime runs the file that its own tool made, on equal threads; in WebAssembly the peer is
onnxruntime-web on one thread. Every file must give the float model's labels for the sentences
below, but for one on which that is undecided. The table has the greatest change of any logit.
"""

import logging
import re
from pathlib import Path

import numpy as np

from beside_onnxruntime import model_file
from harness import arguments, duration, in_node, median_times, on_host, print_table
from support.models import model_path

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = [
    "A warm, funny film that earns every one of its tears.",
    "The plot wanders for two hours and arrives nowhere.",
    "I expected little, and left the cinema grinning.",
    "Even the fine cast cannot rescue dialogue this wooden.",
    "It is beautifully shot, and the score stays with you for days.",
    "By the third explosion I was checking my watch.",
    "The best thing that she has directed.",
    "Not one of the jokes lands.",
]


def files(schemes):
    from onnxruntime.quantization import quantize_dynamic

    import tenvoy as tv

    paths = {"float": model_path("distilbert"), "peer": model_file("distilbert onnxruntime")}
    if not paths["peer"].exists():
        logging.disable(logging.WARNING)
        quantize_dynamic(paths["float"], paths["peer"])
    model = tv.load_train(paths["float"], loss="cross_entropy", trainable="*classifier.bias")
    for scheme in schemes:
        paths[scheme] = model_file(f"distilbert {scheme}")
        print(f"{scheme}: {model.export_model(paths[scheme], scheme)}")
    return {name: str(path) for name, path in paths.items()}


def batches():
    """The sentences as one padded batch, and one long text of them all."""
    from huggingface_hub import hf_hub_download

    pieces = Path(hf_hub_download(REPOSITORY, "vocab.txt")).read_text("utf-8").split("\n")
    ids = {piece: index for index, piece in enumerate(pieces)}

    def tokens(word, prefix=""):
        end = next(end for end in range(len(word), 0, -1) if prefix + word[:end] in ids)
        return [ids[prefix + word[:end]], *(tokens(word[end:], "##") if word[end:] else [])]

    def feeds(texts, length):
        rows = np.zeros((len(texts), length), np.int64)
        for row, text in zip(rows, texts, strict=True):
            words = [n for word in re.findall(r"\w+|\S", text.lower()) for n in tokens(word)]
            row[: len(words) + 2] = [ids["[CLS]"], *words, ids["[SEP]"]]
        return {"input_ids": rows, "attention_mask": (rows > 0).astype(np.int64)}

    return {
        "1 x 16": feeds(SENTENCES[:1], 16),
        "1 x 128": feeds([" ".join(SENTENCES[::2] * 2)], 128),
        "8 x 24": feeds(SENTENCES, 24),
    }


def measure(paths, cases, threads, with_peer):
    """For each case, the seconds and the logits of each file."""
    import tenvoy as tv

    models = {
        name: tv.load(path, threads=threads) for name, path in paths.items() if name != "peer"
    }
    runs = {name: lambda x, m=model: m.predict(x)["logits"] for name, model in models.items()}
    if with_peer:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Its idle threads would take the cores from the next model in turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(paths["peer"], options)
        runs["peer"] = lambda x: session.run(None, x)[0]
    results = []
    for x in cases.values():
        bound = {name: lambda run=run, x=x: run(x) for name, run in runs.items()}
        results.append((median_times(bound, 0.1), {name: run() for name, run in bound.items()}))
    return results


def report(title, cases, results, paths):
    rows = []
    for case, (seconds, logits) in zip(cases, results, strict=True):
        labels, is_decided = logits["float"].argmax(1), np.ptp(logits["float"], axis=1) > 0.1
        for name, time in seconds.items():
            found = logits.get(name)
            assert found is None or (found.argmax(1) == labels)[is_decided].all(), name
            error = "" if found is None else f"{abs(found - logits['float']).max():.2f}"
            ratios = [f"{seconds[other] / time:.2f}x" for other in ("float", "peer")]
            size = f"{Path(paths[name]).stat().st_size / 1e6:.0f} MB"
            rows.append([case, name, size, duration(time), *ratios, error])
    print_table(title, ["tokens", "file", "size", "time", "vs float", "vs peer", "error"], rows)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--schemes", nargs="+", default=["dynamic", "int4"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="natively")
    args = parser.parse_args()
    cases = {name: feeds for name, feeds in batches().items() if re.search(args.filter, name)}
    paths = files(args.schemes)
    for threads in args.threads if "native" in args.hosts else []:
        results = on_host("native", measure, paths, cases, threads, True, threads=threads)
        report(f"native, threads: {threads}; peer: onnxruntime", cases, results, paths)
    if wasm_hosts := [host for host in args.hosts if host != "native"]:
        jobs = [{"path": paths["peer"], "feeds": feeds} for feeds in cases.values()]
        peer = in_node(Path(__file__).with_name("beside_onnxruntime.mjs"), jobs)
        for host in wasm_hosts:
            results = on_host(host, measure, paths, cases, 1, False)
            for (seconds, _), theirs in zip(results, peer, strict=True):
                seconds["peer"] = theirs
            report(f"{host}, threads: 1; peer: onnxruntime-web", cases, results, paths)
