"""Fine-tune an ONNX model with Module: all-MiniLM-L6-v2 learns to route a shop's messages.

Needs `pip install ".[examples]"` in the checkout. The first run downloads the model (90 MB) from Hugging Face.
The messages are made up and model-labelled.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import graphc as mx

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH, LENGTH, EPOCHS = 6, 16, 6
MESSAGES = {  # The last two of each team are held out.
    "billing": "I was charged twice|Please send me an invoice|My card was declined|When will I get my refund?|"
    "The price on the receipt is wrong|Can I pay by bank transfer?|You took too much money|What is this extra fee?",
    "delivery": "My parcel has not arrived|Where is my order?|The courier left it in the rain|Do you ship to Norway?|"
    "The tracking page shows nothing|Can it come by Friday?|The package went to next door|How long does postage take?",
    "account": "I forgot my password|I cannot log in|Please change my email address|Delete my profile|"
    "The sign-in code never works|Someone else has my username|I am locked out|How do I reset my login?",
}


def tokenize(tokenizer: Tokenizer, messages: list[str]) -> dict[str, NDArray[np.int64]]:
    encodings = tokenizer.encode_batch(messages)
    ids, mask = np.array([e.ids for e in encodings]), np.array([e.attention_mask for e in encodings])
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def classifier(tokens: mx.sym.Symbol) -> mx.sym.Symbol:
    """An imported graph is an ordinary Symbol, so a new head is built on it like any layer."""
    scores = mx.sym.FullyConnected(mx.sym.slice_axis(tokens, 1, 0, 1), num_hidden=len(MESSAGES), name="head")
    return mx.sym.SoftmaxOutput(scores, name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="build/router.onnx", help="default: %(default)s")
    output = parser.parse_args().output
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    mx.random.seed(0)
    np.random.seed(0)

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding(length=LENGTH)
    tokenizer.enable_truncation(LENGTH)

    def batches(part: slice, shuffle: bool) -> mx.io.NDArrayIter:
        pairs = [(text, team) for team, texts in enumerate(MESSAGES.values()) for text in texts.split("|")[part]]
        labels = np.array([team for _, team in pairs], np.float32)
        return mx.io.NDArrayIter(tokenize(tokenizer, [text for text, _ in pairs]), labels, BATCH, shuffle)

    train, held_out = batches(slice(-2), shuffle=True), batches(slice(-2, None), shuffle=False)
    tokens, args, states = mx.contrib.onnx.import_model(hf_hub_download(MODEL, "onnx/model.onnx"))
    net, inputs = classifier(tokens), [data.name for data in train.provide_data]
    module = mx.mod.Module(net, inputs, logger=logging.getLogger("training"))
    module.fit(
        train,
        eval_metric=["accuracy", "ce"],
        arg_params=args,
        aux_params=states,
        allow_missing=True,  # The head is new, and the initializer fills it.
        optimizer="adam",
        optimizer_params={"learning_rate": 1e-4},
        num_epoch=EPOCHS,
    )
    print(f"Accuracy on held-out messages: {dict(module.score(held_out, 'accuracy'))['accuracy']:.0%}")

    args, states = module.get_params()
    output.parent.mkdir(parents=True, exist_ok=True)
    mx.Model(net, args | states).save(output, dict.fromkeys(inputs, ("batch", "length")))
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
