"""Search sentences by their meaning, with the ONNX file of all-MiniLM-L6-v2.

Needs `pip install ".[examples]"` in the checkout. The first run downloads the model (90 MB) from Hugging Face.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import graphc

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH, LONGEST = 32, 256
SENTENCES = [
    "Knead the dough and let it rise overnight.",
    "The night train to Vienna leaves from platform four.",
    "Our kitten sleeps on the radiator all winter.",
    "Interest rates rose for the third month in a row.",
    "The goalkeeper saved a penalty in the last minute.",
    "A compiler turns source code into machine instructions.",
]


class Encoder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(LONGEST)
        # The file names its batch size and length, so one compiled model serves them all.
        self.compiled = graphc.compile(graphc.load(hf_hub_download(MODEL, "onnx/model.onnx")))

    def __call__(self, sentences: list[str]) -> NDArray[np.float32]:
        """A unit vector for each sentence: the direction of the sum of its tokens' vectors."""
        encodings = self.tokenizer.encode_batch(sentences)
        ids, mask = np.array([e.ids for e in encodings]), np.array([e.attention_mask for e in encodings])
        (tokens,) = self.compiled(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums = np.einsum("stf,st->sf", tokens, mask)
        return np.array(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=["How do I bake bread?", "a cat that likes warm places"])
    parser.add_argument("--file", type=Path, help="UTF-8 text with a sentence on each line (default: six samples)")
    args = parser.parse_args()
    try:
        lines = args.file.read_text("utf-8-sig").splitlines() if args.file else SENTENCES
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.file} as UTF-8 text: {error}")
    if not (sentences := [line.strip() for line in lines if line.strip()]):
        parser.error(f"{args.file} has no sentences")

    encode = Encoder()
    vectors = np.concatenate([encode(sentences[start : start + BATCH]) for start in range(0, len(sentences), BATCH)])
    for query, cosines in zip(args.queries, encode(args.queries) @ vectors.T, strict=True):
        print(query)
        for best in np.argsort(-cosines)[:3]:
            print(f"  {cosines[best]:5.2f}  {sentences[best]}")


if __name__ == "__main__":
    main()
