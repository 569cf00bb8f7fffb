"""Tunes all of DistilBERT to classify text, by client.

It takes JSON Lines with the fields "text", "label" and "client". Given plays instead, it learns to
tell their questions from their statements, without the final mark.
"""

import argparse
import json
import pathlib
import re
import tempfile

import torch
import transformers

import hansa


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=pathlib.Path, help="a .jsonl file, or plays in a .txt file")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased", help="or a folder")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--clients-per-round", type=int, default=4)
    parser.add_argument("--steps", type=int, default=8, help="of each client in a round")
    parser.add_argument("--test-fraction", type=float, default=0.05)
    parser.add_argument("--out", type=pathlib.Path, default="out/questions")
    return parser.parse_args()


def write_sentences(plays, file):
    """The first sentence of each speech. The speakers are dealt to ten troupes."""
    pattern = re.compile(r"(.+):\n([^.?!]{1,100})([.?])")
    found = map(pattern.match, plays.read_text("utf-8").split("\n\n"))
    speeches = [speech.groups() for speech in found if speech]
    speakers = sorted({speaker for speaker, _, _ in speeches})
    with file.open("w", encoding="utf-8") as lines:
        for speaker, text, mark in speeches:
            label = "question" if mark == "?" else "statement"
            record = {"client": speakers.index(speaker) % 10, "text": text, "label": label}
            print(json.dumps(record), file=lines)


def accuracy(output, labels):
    return (output.logits.argmax(1) == labels).float().mean()


def main():
    options = parse_options()
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        file = options.data
        if file.suffix == ".txt":
            write_sentences(options.data, file := pathlib.Path(scratch, "sentences.jsonl"))
        texts = hansa.data.read_jsonl(
            file, tokenizer, client="client", label="label", test_fraction=options.test_fraction
        )

    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.model, id2label=dict(enumerate(texts.classes))
    )
    experiment = {
        "rounds": options.rounds,
        "train": {
            "clients_per_round": options.clients_per_round,
            "batch_size": 8,
            "local_steps": options.steps,
            "client_optimizer": {"kind": "adam", "learning_rate": 5e-5},
        },
        "evaluate": {"every": 5},
    }
    batch = texts.example_batch()
    model = hansa.learning.models.from_torch_module(network, batch, metrics=[accuracy])
    result = hansa.train(experiment, model=model, data=texts, out=options.out)

    result.assign_weights_to(network)
    network.eval()
    for text in ("What say you to this", "I will go with you"):
        with torch.no_grad():
            logits = network(**tokenizer(text, return_tensors="pt")).logits
        print(f"{text}: {texts.classes[logits.argmax()]}")


if __name__ == "__main__":
    main()
